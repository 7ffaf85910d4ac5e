//! `writ discover`, `writ call`, `writ fanout` and `writ history`.

use clap::{ArgGroup, Args};
use serde_json::json;

use super::answers::{show_answer, update_printer};
use super::output::{block, end_line, failure, fields, list, on_off, say, table_under};
use super::receipt::ConstraintArgs;
use super::run::MessageArgs;
use super::serve::Stop;
use super::{Context, usage_error};
use crate::a2a::outbound::Outgoing;
use crate::a2a::{Answer, Message, Reason, Update, Wait};
use crate::artifact::Span;
use crate::manage::{self, Audience, CardView, HistoryEntry, Host, Outbound, Response, Result};

#[derive(Args)]
pub struct Discover {
    /// The URL of an agent or its card, or a peer, whose card is then read with its credentials
    #[arg(value_name = "URL|PEER")]
    target: String,
    /// Let the URL be on loopback or a private network
    #[arg(long)]
    allow_private: bool,
}

#[derive(Args)]
#[command(mut_group("message", |group| group.required(true)), override_usage = "writ call [OPTIONS] <PEER[/SKILL]> <TEXT|--data <JSON>|--file <PATH>>")]
pub struct CallArgs {
    #[arg(value_name = "PEER[/SKILL]")]
    target: String,
    #[command(flatten)]
    message: MessageArgs,
    /// The peer's skill
    #[arg(long)]
    skill: Option<String>,
    /// Continue this conversation
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Show the answer as it comes
    #[arg(long)]
    stream: bool,
    /// Print the task's id, and do not wait for it
    #[arg(long, conflicts_with = "stream")]
    detach: bool,
    /// How long to wait in all [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    #[command(flatten)]
    constraints: ConstraintArgs,
}

#[derive(Args)]
#[command(mut_group("message", |group| group.required(true)), group = ArgGroup::new("to").required(true).multiple(true))]
pub struct Fanout {
    #[command(flatten)]
    message: MessageArgs,
    /// These peers [default: every enabled one]
    #[arg(long, visible_alias = "peer", value_name = "A,B", value_delimiter = ',', group = "to")]
    peers: Vec<String>,
    /// The skill to call: at the named peers, or else at all that offer it
    #[arg(long, group = "to")]
    skill: Option<String>,
    /// At each peer, the first skill with this tag
    #[arg(long, group = "to")]
    tag: Option<String>,
    /// Return the first answer that completes, and give up the others
    #[arg(long)]
    first: bool,
    /// How long to wait for each [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
}

#[derive(Args)]
pub struct History {
    /// Only messages to this peer
    peer: Option<String>,
    /// Only this conversation
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// How many of the latest to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

pub async fn discover(Discover { target, allow_private }: Discover, context: &Context) -> Result<()> {
    let card = if target.contains("://") {
        context.refuse_agent_flag("discover URL");
        let url = target.parse().unwrap_or_else(|error| usage_error(&format!("the URL cannot be read: {error}")));
        let (home, settings, _) = context.locate()?;
        manage::discover(&home, &settings, &url, allow_private).await?
    } else if allow_private {
        usage_error("for a peer, that is set with `writ peer set PEER --allow-private`")
    } else {
        outbound(&context.open()?, None, context).await?.card(&target).await?
    };
    context.show(&card, describe_card);
    Ok(())
}

pub async fn call(args: CallArgs, context: &Context) -> Result<bool> {
    let CallArgs { target, message, skill, context: context_id, stream, detach, timeout, constraints } = args;
    if target.contains("://") {
        usage_error("only a peer can be called; first run `writ peer add --url URL`");
    }
    let (peer, in_target) = target.split_once('/').map_or((target.as_str(), None), |(peer, skill)| (peer, Some(skill)));
    if in_target.zip(skill.as_deref()).is_some_and(|(one, other)| one != other) {
        usage_error("name the skill once: as PEER/SKILL, or with --skill");
    }
    let wait = if stream {
        Wait::Stream
    } else if detach {
        Wait::No
    } else {
        Wait::UntilSettled
    };
    let outgoing = Outgoing {
        message: constraints.onto(Message { context_id, ..message.into() }),
        skill: skill.or(in_target.map(str::to_owned)),
        wait,
    };
    let mut show_update = update_printer(context);
    let mut watcher = |update: &Update<String>| {
        if stream {
            show_update(update)
        }
    };
    constraints.check_receipt_file(context)?;
    let host = context.open()?;
    let outbound = outbound(&host, timeout, context).await?;
    let answer = outbound.send(peer, outgoing, &mut watcher).await.map_err(|mut error| {
        if let manage::Error::Peer(error) = &mut error
            && [Reason::SkillRequired, Reason::ForbiddenScope]
                .iter()
                .any(|reason| error.reason.as_deref() == Some(reason.name()))
        {
            error.message += &format!(". Here, that is `writ call {peer}/SKILL` and `writ discover {peer}`");
        }
        error
    })?;
    match answer.task() {
        Some(task) if detach && !context.json => super::output::print(&crate::a2a::text::escape_line(&task.id)),
        _ if stream => {}
        _ => drop(show_answer(&answer, context)),
    }
    if answer.state().is_settled() {
        end_line();
        constraints.keep_receipt(answer.task(), (&outbound, peer), context)?;
    }
    Ok(advise(peer, &answer, wait, context))
}

pub async fn fanout(Fanout { message, peers, skill, tag, first, timeout }: Fanout, context: &Context) -> Result<bool> {
    let outgoing = Outgoing { message: message.into(), skill: None, wait: Wait::UntilSettled };
    let outbound = outbound(&context.open()?, timeout, context).await?;
    let responses = outbound.fan_out(&Audience { peers, skill, tag }, &outgoing, first).await?;
    let as_json = |Response { peer, skill, answer }: &Response| {
        let mut value = answer.as_ref().map_or_else(failure, |answer| json!(answer));
        value["peer"] = json!(peer);
        value["skill"] = json!(skill);
        if let Ok(answer) = answer {
            value["state"] = answer.state().name().into();
            value["text"] = answer.text().into();
        }
        value
    };
    let as_text = |Response { peer, answer, .. }: &Response| match answer {
        Ok(answer) => block(&format!("{peer} ({})", answer.state().name()), &answer.text()),
        Err(error) => block(&format!("{peer} (error)"), &error.to_string()),
    };
    context.show(&Vec::from_iter(responses.iter().map(as_json)), |_| {
        Vec::from_iter(responses.iter().map(as_text)).join("\n\n")
    });
    Ok(responses.iter().all(Response::is_good))
}

pub async fn history(History { peer, context: within, limit }: History, context: &Context) -> Result<()> {
    let entries = manage::outbound::history(&context.open()?, context.agent(), peer.as_deref(), within, limit).await?;
    let describe = |entry: &HistoryEntry| {
        let HistoryEntry { time, peer, skill, context, task, state, sent, answer, error, .. } = entry;
        let ids = [("context", context), ("task", task)].map(|(key, id)| id.as_ref().map(|id| format!("  {key} {id}")));
        let skill = skill.as_ref().map(|skill| format!("/{skill}")).unwrap_or_default();
        let heading = format!(
            "{time}  {peer}{skill}  {}{}",
            state.unwrap_or("no answer"),
            String::from_iter(ids.into_iter().flatten())
        );
        let texts = [
            ("sent", Some(sent)),
            ("answer", answer.as_ref().filter(|text| !text.is_empty())),
            ("error", error.as_ref()),
        ];
        let blocks = texts.into_iter().filter_map(|(title, text)| Some(format!("\n{}", block(title, text?))));
        crate::a2a::text::escape_line(&heading) + &String::from_iter(blocks)
    };
    let hint = "Nothing has been sent. To send something: writ call PEER TEXT";
    context.show_all(&entries, hint, |entries| Vec::from_iter(entries.iter().map(describe)).join("\n\n"));
    Ok(())
}

/// Ctrl-C or SIGTERM gives up its calls, so that each is recorded as it stood.
pub async fn outbound(host: &Host, timeout: Option<Span>, context: &Context) -> Result<Outbound> {
    let outbound = manage::outbound::open(host, context.agent(), timeout).await?;
    let stop = outbound.stop.clone();
    let mut signals = Stop::listen()?;
    tokio::spawn(async move {
        signals.asked().await;
        stop.cancel()
    });
    Ok(outbound)
}

/// Says what can be done next, and whether the call was a success.
pub fn advise(peer: &str, answer: &Answer<String>, wait: Wait, context: &Context) -> bool {
    let state = answer.state();
    let task = answer.task().map_or("", |task| &task.id);
    let agent = context.agent_flag();
    // The peer chose the ids, and these lines are made to be pasted.
    let is_word =
        |id: &str| !id.starts_with('-') && id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.:".contains(&c));
    let task = if is_word(task) { task } else { "TASK" };
    end_line();
    if !state.is_settled() {
        let late = if wait == Wait::No { "" } else { "Time is up, and the task has not ended. " };
        say(&format!("{late}To follow it: writ task watch {task} --peer {peer}{agent}"));
        return wait == Wait::No;
    }
    if answer.task().is_some_and(|task| task.status.awaits_confirmation()) {
        say(&format!("It waits for its operator. To follow it: writ task watch {task} --peer {peer}{agent}"));
        return wait == Wait::No;
    }
    if state.is_paused() {
        say(&format!("To answer: writ task reply {task} TEXT --peer {peer}{agent}"));
    } else if let Some(id) = answer.context().filter(|id| is_word(id) && !context.json) {
        say(&format!("To continue: --context {id}"));
    }
    !state.is_failure()
}

pub fn describe_card(card: &CardView) -> String {
    let facts = fields([
        ("agent", format!("{} {}", card.name, card.version)),
        ("description", card.description.clone()),
        (
            "fingerprint",
            card.fingerprint.map_or("none: the card is not signed with a key to pin".to_owned(), String::from),
        ),
        ("speaks", format!("{}{}", card.protocol.title(), if card.bound { ", with bound proofs" } else { "" })),
        ("url", card.rpc_url.to_string()),
        ("streaming", on_off(card.streaming)),
    ]);
    let rows = card.skills.iter().map(|skill| [skill.id.clone(), list(&skill.tags), skill.description.clone()]);
    let skills = if card.skills.is_empty() {
        "It lists no skills to you.".to_owned()
    } else {
        table_under(["SKILL", "TAGS", "WHAT IT DOES"], rows)
    };
    format!("{facts}\n\n{skills}")
}
