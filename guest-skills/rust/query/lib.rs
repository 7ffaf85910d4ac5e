//! Filters, groups and sorts a table. `SKILL.md` describes the query.

mod table;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Deserialize;
use table::Row;
use writ_skill::{Content, Outcome, Request, Result, Value, json};

writ_skill::skill!(run);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Query {
    rows: Option<Vec<Row>>,
    delimiter: Option<char>,
    r#where: Vec<(String, String, Value)>,
    group_by: Vec<String>,
    aggregate: Vec<(String, String)>,
    sort: Vec<String>,
    select: Vec<String>,
    /// Clients built on protobuf send every number as a double.
    limit: Option<f64>,
}

fn run(request: Request) -> Result {
    let (mut query, mut document) = (None, None);
    for part in &request.message.parts {
        match &part.content {
            Content::Data(json) | Content::Text(json) if json.trim_start().starts_with('{') => query = Some(json),
            Content::Data(text) | Content::Text(text) => document = Some(text.as_bytes()),
            Content::Raw(bytes) => document = Some(bytes),
            Content::Url(_) => {
                return Ok(Outcome::Rejected("send the table itself: this skill has no network".to_owned()));
            }
        }
    }
    let query = query.map(|json| serde_json::from_str(json)).transpose();
    let mut query: Query = query.map_err(|error| format!("the query cannot be read: {error}"))?.unwrap_or_default();
    let rows = match (query.rows.take(), document) {
        (Some(rows), _) => rows,
        (None, Some(document)) => table::parse(document, query.delimiter.unwrap_or(','))?,
        (None, None) => return Ok(Outcome::Rejected("send a CSV or JSON table, or put one under `rows`".to_owned())),
    };
    Outcome::data(&answer(&query, rows)?)
}

fn answer(query: &Query, mut rows: Vec<Row>) -> Result<Value> {
    let filtered = query.r#where.iter().map(|(column, ..)| column.as_str());
    let aggregated = query.aggregate.iter().map(|(_, column)| column.as_str());
    check_columns(&rows, filtered.chain(aggregated).chain(query.group_by.iter().map(String::as_str)))?;
    for (column, operator, wanted) in &query.r#where {
        let kept = rows
            .into_iter()
            .filter_map(|row| holds(get(&row, column), operator, wanted).map(|yes| yes.then_some(row)).transpose());
        rows = kept.collect::<Result<_>>()?;
    }
    if !query.group_by.is_empty() || !query.aggregate.is_empty() {
        rows = group(query, rows)?;
    }

    let keys: Vec<(&str, bool)> =
        query.sort.iter().map(|key| (key.trim_start_matches('-'), key.starts_with('-'))).collect();
    check_columns(&rows, keys.iter().map(|(column, _)| *column).chain(query.select.iter().map(String::as_str)))?;
    for &(column, descending) in keys.iter().rev() {
        rows.sort_by(|a, b| {
            if descending { order(get(b, column), get(a, column)) } else { order(get(a, column), get(b, column)) }
        });
    }
    let count = rows.len();
    rows.truncate(query.limit.map_or(count, |limit| limit as usize));
    if !query.select.is_empty() {
        rows = rows.iter().map(|row| pick(row, &query.select)).collect();
    }
    Ok(json!({ "count": count, "rows": rows }))
}

fn holds(cell: &Value, operator: &str, wanted: &Value) -> Result<bool> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let test: fn(Ordering) -> bool = match operator {
        "contains" => return Ok(!cell.is_null() && text(cell).contains(&text(wanted))),
        "=" | "!=" => return Ok((order(cell, wanted).is_eq() || text(cell) == text(wanted)) == (operator == "=")),
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => return Err(format!("`{operator}` is no operator; use =, !=, <, <=, >, >= or contains").into()),
    };
    if !cell.is_null() && cell.is_number() != wanted.is_number() {
        return Err(format!("{cell} cannot be compared with {wanted}; write numbers like 1234.5").into());
    }
    Ok(!cell.is_null() && test(order(cell, wanted)))
}

fn group(query: &Query, rows: Vec<Row>) -> Result<Vec<Row>> {
    let mut groups: BTreeMap<String, Vec<Row>> = BTreeMap::new();
    for row in rows {
        groups.entry(json!(pick(&row, &query.group_by)).to_string()).or_default().push(row);
    }
    let summarise = |members: Vec<Row>| {
        let mut summary = pick(&members[0], &query.group_by);
        summary.insert("count".to_owned(), members.len().into());
        for (function, column) in &query.aggregate {
            summary.insert(format!("{function}_{column}"), aggregate(function, column, &members)?);
        }
        Ok(summary)
    };
    groups.into_values().map(summarise).collect()
}

fn aggregate(function: &str, column: &str, rows: &[Row]) -> Result<Value> {
    let number = |cell: &Value| {
        cell.as_f64().ok_or_else(|| format!("{cell} in `{column}` is no number; write numbers like 1234.5"))
    };
    let cells = rows.iter().map(|row| get(row, column)).filter(|cell| !cell.is_null());
    let numbers = cells.map(number).collect::<std::result::Result<Vec<f64>, _>>()?;
    let (count, numbers) = (numbers.len() as f64, numbers.into_iter());
    let result = match function {
        "sum" => Some(numbers.sum()),
        "avg" => numbers.reduce(|a, b| a + b).map(|sum| sum / count),
        "min" => numbers.reduce(f64::min),
        "max" => numbers.reduce(f64::max),
        _ => return Err(format!("`{function}` is no aggregate; use sum, avg, min or max").into()),
    };
    Ok(match result {
        Some(whole) if whole.fract() == 0.0 && whole.abs() < 9e15 => json!(whole as i64),
        other => json!(other),
    })
}

/// Empty cells first, then numbers, then text.
fn order(a: &Value, b: &Value) -> Ordering {
    match (a.as_f64(), b.as_f64(), a.as_str(), b.as_str()) {
        (Some(a), Some(b), ..) => a.total_cmp(&b),
        (.., Some(a), Some(b)) => a.cmp(b),
        _ => {
            let key = |value: &Value| (!value.is_null(), !value.is_number(), value.is_string(), value.to_string());
            key(a).cmp(&key(b))
        }
    }
}

fn check_columns<'a>(rows: &[Row], mut columns: impl Iterator<Item = &'a str>) -> Result<()> {
    match (columns.find(|column| !rows.iter().any(|row| row.contains_key(*column))), rows.first()) {
        (Some(column), Some(first)) => {
            let known: Vec<&str> = first.keys().map(String::as_str).collect();
            Err(format!("there is no column `{column}`; the columns are {}", known.join(", ")).into())
        }
        _ => Ok(()),
    }
}

fn pick(row: &Row, columns: &[String]) -> Row {
    columns.iter().map(|column| (column.clone(), get(row, column).clone())).collect()
}

fn get<'a>(row: &'a Row, column: &str) -> &'a Value {
    row.get(column).unwrap_or(&Value::Null)
}
