//! How a caller learns that its task waits for the operator, and not for a message.

use serde_json::{Value, json};

use super::{EXTENSION, Message, Object, Part, Role, State, Status, Timestamp};

const REASON: &str = "CONFIRMATION_REQUIRED";

impl Message {
    /// `action` is such as `http.send`. The caller is told no more of it, since the skill may not mean them to know.
    pub fn awaiting_confirmation(action: &str, id: &str, expires: Timestamp) -> Self {
        let text = format!(
            "{REASON}: this task waits for the operator to confirm an action ({action}, confirmation {id}). It goes on by \
             itself once they have answered, or at {expires} without the action. No message can confirm it."
        );
        Self {
            extensions: vec![EXTENSION.to_owned()],
            metadata: Some(Object::of(
                &json!({ EXTENSION: { "reason": REASON, "confirmation": id, "expires": expires } }),
            )),
            ..Self::new(Role::Agent, vec![Part::text(text)])
        }
    }
}

impl Status {
    /// Only the host sets a status message's metadata, so a skill cannot fake this.
    pub fn awaits_confirmation(&self) -> bool {
        let metadata = || self.message.as_ref()?.metadata.as_ref()?.decode::<Value>().ok();
        self.state == State::AuthRequired && metadata().is_some_and(|metadata| metadata[EXTENSION]["reason"] == REASON)
    }

    /// The task has no result yet, and needs nothing of its caller to get one.
    pub fn goes_on_by_itself(&self) -> bool {
        !self.state.is_settled() || self.awaits_confirmation()
    }
}
