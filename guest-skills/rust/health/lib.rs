use writ_skill::{Outcome, Request, Result};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    Ok(Outcome::text(request.setting("status").unwrap_or_else(|| "ok".to_owned())))
}
