//! Reads a table from CSV or JSON.

use serde_json::{Map, Number, Value};
use writ_skill::Result;

pub type Row = Map<String, Value>;

pub fn parse(bytes: &[u8], delimiter: char) -> Result<Vec<Row>> {
    let text = str::from_utf8(bytes).map_err(|_| "the table is not UTF-8 text; save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('[') {
        return Ok(
            serde_json::from_str(text).map_err(|error| format!("the table is not a JSON array of objects: {error}"))?
        );
    }
    let delimiter =
        u8::try_from(delimiter).ok().filter(u8::is_ascii).ok_or("`delimiter` must be one ASCII character")?;
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).trim(csv::Trim::All).from_reader(text.as_bytes());
    let columns = reader.headers()?.clone();
    if columns.len() == 1 && columns[0].contains([';', '\t', '|']) {
        return Err(
            format!("the header `{}` is one column; set `delimiter` to what separates its names", &columns[0]).into()
        );
    }
    if let Some(name) = columns.iter().find(|name| columns.iter().filter(|other| other == name).count() > 1) {
        return Err(format!("two columns are called `{name}`; the first line must give each its own name").into());
    }
    let mut rows = Vec::new();
    for record in reader.records() {
        let record =
            record.map_err(|error| format!("{error}; every line needs as many fields as the first, the header"))?;
        if record.iter().any(|field| !field.is_empty()) {
            rows.push(columns.iter().map(str::to_owned).zip(record.iter().map(cell)).collect());
        }
    }
    Ok(rows)
}

fn cell(field: &str) -> Value {
    // A whole number that a double cannot hold, such as a long id, stays text.
    let is_exact =
        |number: &Number| field.contains(['.', 'e', 'E']) || number.as_f64().is_some_and(|value| value.abs() < 9e15);
    match field.parse::<Number>().ok().filter(is_exact) {
        Some(number) => Value::Number(number),
        None if field.is_empty() => Value::Null,
        None => field.into(),
    }
}
