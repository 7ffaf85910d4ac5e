//! A report as Markdown.

use super::{Report, layout};
use crate::a2a::text::escape_line;

pub fn page(report: &Report) -> String {
    let mut blocks = vec![format!("# {}", layout::TITLE)];
    blocks.extend(layout::summary(report).iter().map(|line| text(line)));
    blocks.extend((!report.findings.is_empty()).then(|| "## Findings".to_owned()));
    for finding in &report.findings {
        // Nothing ends an indented code block but a new line.
        let title = text(&finding.title());
        let fix = escape_line(&finding.fix);
        blocks.push(format!("**{}** {title}. {}\n\n    {fix}", finding.severity.name(), text(&finding.text())));
    }
    blocks.extend((!report.accepted.is_empty()).then(|| "## Accepted findings".to_owned()));
    for finding in &report.accepted {
        blocks.push(format!("**{}** {}. {}", finding.severity.name(), text(&finding.title()), text(&finding.text())));
    }
    for agent in &report.agents {
        blocks.push(format!("## {}", text(&layout::heading(agent))));
        for table in layout::tables(agent) {
            let rows = table.rows.iter().map(|row| Vec::from_iter(row.iter().map(|cell| text(cell))).join(" | "));
            let lines = [table.titles.join(" | "), vec!["---"; table.titles.len()].join(" | ")].into_iter().chain(rows);
            blocks.push(format!(
                "### {}\n{}",
                table.caption,
                String::from_iter(lines.map(|line| format!("\n| {line} |")))
            ));
        }
    }
    blocks.join("\n\n")
}

/// Makes no markup, and no link of an address.
fn text(raw: &str) -> String {
    let mut escaped = String::new();
    for c in escape_line(raw).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            c if "\\`*_[]|~$@#".contains(c) => escaped.extend(['\\', c]),
            c => escaped.push(c),
        }
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}
