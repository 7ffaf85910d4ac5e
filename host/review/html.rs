//! A report as one HTML page, which has no script and loads nothing.

use maud::{DOCTYPE, PreEscaped, html};

use super::{Report, graph, layout};
use crate::a2a::text::escape_line;

const STYLE: &str = "
:root { color-scheme: light dark; --soft: light-dark(#5a6675, #9aa7b6); --line: light-dark(#dde3ea, #2c3644) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem;
  color: light-dark(#1b2430, #e6ebf1); background: light-dark(#fff, #11161d) }
h2 { margin-top: 2.5rem } p { margin: .25rem 0 } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .4rem .75rem .4rem 0; border-bottom: 1px solid var(--line) }
th { color: var(--soft); font-size: 13px } td:last-child, code, p { overflow-wrap: anywhere }
code { font-size: 13px; color: var(--soft) } .scroll { overflow-x: auto }
.finding { border-left: 4px solid var(--line); padding: .1rem .9rem; margin: .9rem 0 }
.high { border-color: #d23b3b } .medium { border-color: #d98a1f }";

pub fn page(report: &Report) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (layout::TITLE) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (layout::TITLE) }
                @for line in layout::summary(report) { p { (escape_line(&line)) } }
                @for agent in &report.agents {
                    h2 { (escape_line(&layout::heading(agent))) }
                    (graph::svg(agent))
                    @for table in layout::tables(agent) {
                        h3 { (table.caption) }
                        div.scroll { table {
                            tr { @for title in table.titles { th { (title) } } }
                            @for row in &table.rows { tr { @for cell in row { td { (escape_line(cell)) } } } }
                        } }
                    }
                }
                @if !report.findings.is_empty() { h2 { "Findings" } }
                @for finding in &report.findings {
                    div.finding.(finding.severity.name()) {
                        p { strong { (escape_line(&finding.title())) } " (" (finding.severity.name()) ")" }
                        p { (escape_line(&finding.text())) }
                        code { (escape_line(&finding.fix)) }
                    }
                }
                @if !report.accepted.is_empty() { h2 { "Accepted findings" } }
                @for finding in &report.accepted {
                    div.finding {
                        p { strong { (escape_line(&finding.title())) } " (" (finding.severity.name()) ")" }
                        p { (escape_line(&finding.text())) }
                    }
                }
            }
        }
    };
    page.into_string()
}
