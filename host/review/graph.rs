//! One agent's exposure as a picture: peers, the skills that they can call, and where those lead.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, PreEscaped, html};

use super::AgentExposure;
use crate::a2a::text::{escape_line, excerpt};
use crate::policy::Exposure;

/// In one column. More could not be told apart, and the tables have them all.
const MAX_ROWS: usize = 40;
const ROW: usize = 38;
const TOP: usize = 34;
/// Each column's left edge and width.
const COLUMNS: [(usize, usize); 3] = [(1, 220), (341, 200), (661, 298)];
const CAPTIONS: [&str; 3] = ["Peers", "Skills", "Destinations"];

const STYLE: &str = "
.graph { font: 13px system-ui, sans-serif; --ink: #1b2430; --soft: #5a6675; --box: #f4f6f9; --line: #9aa7b6; --out: #b4540a }
@media (prefers-color-scheme: dark) { .graph { --ink: #e6ebf1; --soft: #9aa7b6; --box: #1c242e; --line: #566374; --out: #f0a35e } }
.graph text { fill: var(--ink) } .graph .caption { fill: var(--soft); font-weight: 600 }
.graph rect { fill: var(--box); stroke: var(--line) } .graph path { fill: none; stroke: var(--line); stroke-width: 1.5 }
.graph .out { stroke: var(--out) } .graph .idle { stroke-dasharray: 4 3 }";

/// A label, and its class.
type Node = (String, &'static str);

pub fn svg(agent: &AgentExposure) -> Markup {
    let audiences = Vec::from_iter(agent.audiences.iter().filter(|audience| !audience.skills.is_empty()));
    let skill_rows: BTreeMap<&str, usize> = agent.skills.iter().map(|skill| skill.name.as_str()).zip(0..).collect();
    let mut ends = Vec::<Node>::new();
    let mut edges = BTreeSet::new();
    // Peers that can call the same skills share one box, with a row for each, and the lines that leave from its first.
    let mut peers = Vec::<Node>::new();
    let mut boxes = BTreeMap::new();
    for audience in audiences {
        let row = peers.len();
        if row < MAX_ROWS {
            edges.extend(audience.skills.iter().map(|name| (0, row, skill_rows[name.as_str()], "")));
            boxes.insert(row, audience.peers.len().min(MAX_ROWS - row));
        }
        peers.extend(audience.peers.iter().map(|name| (name.clone(), "")));
    }
    for (skill, row) in agent.skills.iter().zip(0..MAX_ROWS) {
        for to in skill.destinations.iter().filter(|to| !to.is_the_caller) {
            let end = (format!("{}: {}", to.tool, to.destination), if to.effects.sends { "out" } else { "" });
            let known = ends.iter().position(|known| *known == end);
            edges.insert((1, row, known.unwrap_or(ends.len()), end.1));
            ends.extend(known.is_none().then_some(end));
        }
    }
    let skills = agent.skills.iter().map(|skill| match (skill.blocked, skill.exposure) {
        (true, _) => (format!("{} (blocked)", skill.name), "idle"),
        (_, Exposure::Hidden) => (format!("{} (hidden)", skill.name), "idle"),
        _ => (skill.name.clone(), ""),
    });
    let columns = [peers, skills.collect(), ends];
    let rows_of_box = |column: usize, row: usize| if column == 0 { boxes.get(&row).copied() } else { Some(1) };
    let height = TOP + ROW * columns.iter().map(|nodes| nodes.len().clamp(1, MAX_ROWS + 1)).max().unwrap_or(1);
    html! {
        svg.graph xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 960 " (height) } role="img" aria-label="Peers, skills and destinations" {
            style { (PreEscaped(STYLE)) }
            @for (column, from, to, class) in edges.into_iter().filter(|edge| edge.2 < MAX_ROWS) {
                path class=(class) d=(curve(column, from, to)) {}
            }
            @for (column, ((nodes, (left, width)), caption)) in columns.iter().zip(COLUMNS).zip(CAPTIONS).enumerate() {
                text.caption x=(left) y="18" { (caption) }
                @for ((label, class), row) in nodes.iter().zip(0..MAX_ROWS) {
                    g {
                        title { (escape_line(&excerpt(label, 500))) }
                        @if let Some(rows) = rows_of_box(column, row) {
                            rect class=(class) x=(left) y=(TOP + row * ROW) width=(width) height=(rows * ROW - 10) rx="6" {}
                        }
                        text x=(left + 10) y=(TOP + row * ROW + 19) { (shortened(&escape_line(label), (width - 24) * 2 / 15)) }
                    }
                }
                @if nodes.len() > MAX_ROWS {
                    text.caption x=(left) y=(TOP + MAX_ROWS * ROW + 19) { "and " (nodes.len() - MAX_ROWS) " more" }
                }
            }
        }
    }
}

/// It loses its middle, since folders differ at their ends.
fn shortened(label: &str, most: usize) -> String {
    let chars = Vec::from_iter(label.chars());
    if chars.len() <= most {
        return label.to_owned();
    }
    let start = most / 3;
    chars[..start].iter().chain(&['…']).chain(&chars[chars.len() + start + 1 - most..]).collect()
}

fn curve(column: usize, from: usize, to: usize) -> String {
    let start = COLUMNS[column].0 + COLUMNS[column].1;
    let end = COLUMNS[column + 1].0;
    let [from, to] = [from, to].map(|row| TOP + row * ROW + 14);
    let middle = start.midpoint(end);
    format!("M{start} {from}C{middle} {from} {middle} {to} {end} {to}")
}
