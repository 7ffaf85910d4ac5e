//! `writ activity`

use super::Context;
use super::output::{list, table_under};
use crate::a2a::text::excerpt;
use crate::manage::{self, Filter, Result};
use crate::review::{Activity, Denials, Reached, SkillActivity};

/// Rows that the three tables share, so that the whole fits a screen of 24 lines.
const ROWS: usize = 14;

pub async fn run(filter: Filter, context: &Context) -> Result<()> {
    context.show(&manage::audit::activity(&context.open()?, context.agent(), filter).await?, describe);
    Ok(())
}

fn describe(Activity { since, until, skills, reached, denials, tasks, tokens }: &Activity) -> String {
    let since = since.map_or("the start".to_owned(), |time| time.to_string());
    let until = until.map_or("now".to_owned(), |time| time.to_string());
    let denied: u64 = denials.iter().map(|denials| denials.count).sum();
    let of_skill = |SkillActivity { agent, skill, tasks, outcomes, tokens }: &SkillActivity| {
        let outcomes = list(outcomes.iter().map(|(state, count)| format!("{count} {state}")));
        [format!("{agent}/{skill}"), tasks.to_string(), tokens.to_string(), outcomes]
    };
    let of_reached =
        |Reached { tool, destination, calls }: &Reached| [tool.clone(), calls.to_string(), excerpt(destination, 80)];
    let of_denials = |Denials { peer, skill, event, reason, target, count, .. }: &Denials| {
        let who = Vec::from_iter([peer, skill].into_iter().flatten().map(String::as_str)).join(" → ");
        let what = format!("{event} {}", excerpt(target.as_deref().unwrap_or_default(), 50));
        [reason.clone(), count.to_string(), if who.is_empty() { "(unknown)".to_owned() } else { who }, what]
    };
    let lengths = [skills.len(), reached.len(), denials.len()];
    let most =
        (1..=ROWS).rfind(|most| lengths.iter().map(|length| length.min(most)).sum::<usize>() <= ROWS).unwrap_or(1);
    let plural = if *tasks == 1 { "" } else { "s" };
    let blocks = [
        Some(format!(
            "From {since} to {until}: {tasks} task{plural}, {denied} denied or refused, {tokens} model tokens."
        )),
        top(["SKILL", "TASKS", "TOKENS", "OUTCOMES"], skills.iter().map(of_skill), most),
        top(["TOOL", "CALLS", "REACHED"], reached.iter().map(of_reached), most),
        top(["DENIED", "TIMES", "WHO", "WHAT"], denials.iter().map(of_denials), most),
    ];
    Vec::from_iter(blocks.into_iter().flatten()).join("\n\n")
}

fn top<const N: usize>(
    titles: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    most: usize,
) -> Option<String> {
    let count = rows.len();
    let rest = (count > most).then(|| format!("\n… and {} more; narrow the filters, or add --json", count - most));
    (count > 0).then(|| table_under(titles, rows.take(most)) + &rest.unwrap_or_default())
}
