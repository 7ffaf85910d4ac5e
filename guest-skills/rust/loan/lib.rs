use writ_skill::{Artifact, Outcome, Part, Request, Result, progress, serde_json};

writ_skill::skill!(run);

/// A question, and whether a number answers it.
type Term = (&'static str, fn(f64) -> bool);

const TERMS: [Term; 3] = [
    ("How much is borrowed? Say a number such as 12000.", |amount| (1.0..=1e12).contains(&amount)),
    ("At what yearly rate, in percent?", |rate| (0.0..=100.0).contains(&rate)),
    ("Over how many months, from 1 to 600?", |months| (1.0..=600.0).contains(&months) && months.fract() == 0.0),
];

fn run(request: Request) -> Result {
    // No instance stays alive while the caller thinks, so earlier answers come back as saved state.
    let mut known: Vec<f64> = request.state.as_deref().map(serde_json::from_slice).transpose()?.unwrap_or_default();
    for word in request.text().split_whitespace().filter(|word| word.contains(|c: char| c.is_ascii_digit())) {
        let number = word.trim_start_matches(['$', '€', '£']).trim_end_matches(['%', ',', '.', '?']).parse();
        match (number, TERMS.get(known.len())) {
            (Ok(number), Some((_, fits))) if fits(number) => known.push(number),
            _ => break,
        }
    }
    match known[..] {
        [amount, rate, months] => stream_schedule(amount, rate / 1200.0, months as u32),
        _ => Ok(Outcome::ask(TERMS[known.len()].0, serde_json::to_vec(&known)?)),
    }
}

fn stream_schedule(amount: f64, monthly_rate: f64, months: u32) -> Result {
    let cents = |sum: f64| (sum * 100.0).round() / 100.0;
    let annuity: f64 = (1..=months).map(|month| (1.0 + monthly_rate).powi(-(month as i32))).sum();
    let (instalment, mut balance) = (cents(amount / annuity), cents(amount));
    progress::status(&format!("{months} payments of about {instalment:.2}"))?;

    let mut rows = "month,payment,interest,balance\n".to_owned();
    for month in 1..=months {
        let interest = cents(balance * monthly_rate);
        let payment = if month == months { balance + interest } else { instalment.min(balance + interest) };
        balance = cents(balance + interest - payment);
        rows += &format!("{month},{payment:.2},{interest:.2},{balance:.2}\n");
        if month % 12 == 0 || month == months {
            let part = Part { media_type: Some("text/csv".to_owned()), ..Part::text(std::mem::take(&mut rows)) };
            progress::emit(&Artifact::new("schedule", vec![part]), month > 12, month == months)?;
        }
    }
    Ok(Outcome::artifacts(Vec::new()))
}
