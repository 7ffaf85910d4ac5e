use writ_skill::{Outcome, Request, Result};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    Ok(Outcome::parts(request.message.parts))
}
