use super::{EXTENSION, Home, Response, wait_for};

impl Home {
    /// The id of the first confirmation that waits, once there is one.
    #[track_caller]
    pub fn waiting(&self) -> String {
        wait_for("a confirmation", || self.json("confirm list")[0]["id"].as_str().map(str::to_owned))
    }
}

impl Response {
    /// The id of the confirmation that the task waits for.
    #[track_caller]
    pub fn confirmation(&self) -> String {
        let id = self.task()["status"]["message"]["metadata"][EXTENSION]["confirmation"].as_str();
        id.unwrap_or_else(|| panic!("it waits for none: {}", self.text)).to_owned()
    }
}
