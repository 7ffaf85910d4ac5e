//! `writ new` and `writ build`, as far as they go without a toolchain. The interop tests have the rest.

use crate::support::*;

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    let home = Home::unmade();
    for (language, command) in [("rust", "rustup target add"), ("python", "Python 3 with pip"), ("js", "npm install")] {
        home.ok(&format!("new in-{language} --lang {language} --tools kv,http"));
        assert_has(&Ran::of(home.command(&format!("build in-{language}")).env("PATH", "")).expect(1).stderr, command);
    }
    assert!(!home.path().exists());
}

#[test]
fn new_overwrites_nothing_and_takes_only_a_skills_name() {
    let home = Home::unmade();
    home.write("taken/SKILL.md", "mine");
    assert_has(&home.refused("new taken --lang prompt"), "already exists");
    assert_eq!(home.read("taken/SKILL.md"), b"mine");
    assert_has(&home.refused("new My_Skill --lang prompt"), "lower-case");
}

#[test]
fn a_reviewers_commands_never_run_a_folders_toolchain() {
    let home = Home::unmade();
    home.ok("new theirs --lang rust");
    for command in ["inspect ./theirs", "diff example:echo ./theirs"] {
        assert_has(&home.refused(command), "would run its code");
    }
}
