//! Operations that say what could happen, and on their findings.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::input::at;
use super::{Download, operations};
use crate::artifact::Tool;
use crate::manage::findings::{self, Acceptances, Acceptor};
use crate::manage::{find_agent, reviewing};
use crate::policy::capabilities::Sought;
use crate::policy::{FindingKind, Risk};
use crate::review::{Chain, Question, Report, Search, Verdict, graph, html, markdown};

const UNUSED_DAYS: u32 = 30;

#[derive(Serialize, JsonSchema)]
struct Graph {
    svg: String,
}

#[derive(Serialize, JsonSchema)]
struct Chains {
    chains: Vec<Chain>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PageFormat {
    Html,
    Markdown,
}

operations! { host, _file;
    /// Who can call what, where that leads, and the findings.
    GET "/agents/{agent}/report"
    get_report(agent: String, unused_days: Option<u32>) -> Report {
        reviewing::report(&host, Some(&agent), unused_days.unwrap_or(UNUSED_DAYS)).await?
    }

    /// The report of every agent.
    GET "/report"
    get_host_report(unused_days: Option<u32>) -> Report {
        reviewing::report(&host, None, unused_days.unwrap_or(UNUSED_DAYS)).await?
    }

    /// The report as a page, of one agent or of all.
    GET "/report/file"
    export_report(format: PageFormat, agent: Option<String>, unused_days: Option<u32>) -> Download {
        let report = reviewing::report(&host, agent.as_deref(), unused_days.unwrap_or(UNUSED_DAYS)).await?;
        match format {
            PageFormat::Html => Download::of(&host, "report.html", html::page(&report).as_bytes()).await?,
            PageFormat::Markdown => Download::of(&host, "report.md", markdown::page(&report).as_bytes()).await?,
        }
    }

    /// An agent's exposure as a picture, in SVG.
    GET "/agents/{agent}/graph"
    get_graph(agent: String) -> Graph {
        let subject = reviewing::subject(&host).await?;
        Graph { svg: graph::svg(&subject.exposure(find_agent(&subject.policy, Some(&agent))?)).into_string() }
    }

    /// Whether a call would be allowed, and by which rule. Nothing is sent.
    GET "/agents/{agent}/why"
    why(
        agent: String,
        /// A peer, or `operator`.
        peer: String,
        skill: String,
        tool: Option<Tool>,
        /// Such as `GET https://example.com/a`, a path or a peer.
        #[serde(default)]
        action: String,
        /// Suppose that the task has read untrusted text.
        #[serde(default)]
        steered: bool,
        /// Suppose that the caller's message is this.
        message: Option<String>,
    ) -> Verdict {
        let subject = reviewing::subject(&host).await?;
        subject.why(
            find_agent(&subject.policy, Some(&agent))?,
            &Question { peer: &peer, skill: &skill, tool, action: &action, steered, message: message.as_deref() },
        )
    }

    /// Every chain of peer, skill and tool that reaches all that is given.
    GET "/who-can"
    who_can(
        agent: Option<String>,
        /// This URL, or anything below it. A method may come before it.
        url: Option<String>,
        /// This file or folder of the host's, or anything in it.
        path: Option<String>,
        secret: Option<String>,
        tool: Option<Tool>,
        peer: Option<String>,
        /// An MCP server, or SERVER/TOOL.
        mcp: Option<String>,
    ) -> Chains {
        let url = url.map(|text| at("url", reviewing::parse_request(&text))).transpose()?;
        let sought = Sought { url, path: path.map(|path| reviewing::real_path(Path::new(&path))) };
        let subject = reviewing::subject(&host).await?;
        Chains {
            chains: reviewing::who_can(&subject, agent.as_deref(), &Search { sought, secret, tool, peer, mcp }, |text| {
                host.warn(text)
            })?,
        }
    }

    /// Accepts the findings of one kind about a skill, a peer or an MCP server, until its grant widens.
    POST "/agents/{agent}/acceptances/{finding}"
    accept_finding(
        agent: String,
        finding: FindingKind,
        skill: Option<String>,
        peer: Option<String>,
        mcp_server: Option<String>,
        /// Why it can be tolerated.
        reason: String,
        /// Who accepts it.
        by: Option<String>,
    ) -> Acceptances {
        findings::accept(
            &host,
            Some(&agent),
            &Risk { finding, skill, peer, mcp_server },
            &Acceptor { reason: &reason, by: by.as_deref() },
        )
        .await?
    }

    /// Takes an acceptance back, with its reason.
    #[Asks]
    DELETE "/agents/{agent}/acceptances/{finding}"
    withdraw_finding(
        agent: String,
        finding: FindingKind,
        skill: Option<String>,
        peer: Option<String>,
        mcp_server: Option<String>,
    ) -> Acceptances {
        findings::withdraw(&host, Some(&agent), &Risk { finding, skill, peer, mcp_server }).await?
    }
}
