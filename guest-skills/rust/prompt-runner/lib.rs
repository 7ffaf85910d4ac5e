//! The runner of a prompt skill that is a `SKILL.md` and nothing more.

use model_loop::Prompt;
use writ_skill::{Outcome, Request, Result};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    let prompt = Prompt::read()?;
    let message = model_loop::turn(&request.message);
    Ok(Outcome::text(model_loop::converse(prompt, &request, message, &[])?))
}
