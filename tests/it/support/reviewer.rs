use super::Home;

impl Home {
    /// Trusts the approvals of `writ.key`, as `rita`, and requires them.
    pub fn require_approvals(&self) {
        self.ok(&format!("publisher add rita {} --reviewer", self.json("key new")["fingerprint"].as_str().unwrap()));
        self.ok("publisher require approvals --yes");
    }

    /// As the reviewer would, from an export, and then as the operator. It leaves `policy.toml` and `last.approval`.
    pub fn approve(&self, file: &str) {
        self.ok("policy export -o policy.toml");
        self.ok(&format!("approve {file} --policy policy.toml --home nowhere -o last.approval"));
        self.ok("skill approve last.approval");
    }

    pub fn set_secret(&self, name: &str, value: &str) {
        self.run_fed(&format!("secret set {name}"), value).expect(0);
    }
}
