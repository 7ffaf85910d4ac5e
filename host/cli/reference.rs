//! Generates the manual's list of commands from their help.

use clap::{Arg, Command, CommandFactory};

use super::Cli;
use crate::manual::assert_generated;

fn section(command: &mut Command) -> String {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let usage = command.render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
    let is_own = |argument: &&Arg| !argument.is_global_set() && !argument.is_hide_set() && argument.get_id() != "help";
    let rows = String::from_iter(command.get_arguments().filter(is_own).filter_map(row));
    let table = if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") };
    let name = command.get_bin_name().unwrap().to_owned();
    let level = if name.split(' ').count() == 2 { "##" } else { "###" };
    let usage = if table.is_empty() && command.has_subcommands() {
        String::new()
    } else {
        format!("```text\n{usage}\n```\n\n")
    };
    format!("{level} {name}\n\n{about}.\n\n{usage}{table}{}", sections_below(command))
}

fn sections_below(command: &mut Command) -> String {
    let is_listed = |command: &&mut Command| !command.is_hide_set() && command.get_name() != "help";
    command.get_subcommands_mut().filter(is_listed).map(section).collect()
}

/// `None` if the usage line already says all that there is.
fn row(argument: &Arg) -> Option<String> {
    let takes_value = argument.get_action().takes_values();
    let choices = Vec::from_iter(argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())));
    let sentences = Vec::from_iter(
        [
            argument.get_help().map(|help| format!("{}.", help.to_string().replace('<', "&lt;"))),
            (takes_value && !choices.is_empty()).then(|| format!("One of {}.", choices.join(", "))),
            argument
                .get_default_values()
                .first()
                .filter(|_| takes_value)
                .map(|it| format!("The default is `{}`.", it.display())),
        ]
        .into_iter()
        .flatten(),
    );
    assert!(argument.is_positional() || !sentences.is_empty(), "{argument} needs a line of help");
    let cells = [format!("`{argument}`"), sentences.join(" ")].map(|cell| cell.replace('|', "\\|"));
    (!sentences.is_empty()).then(|| format!("| {} |\n", cells.join(" | ")))
}

#[test]
fn the_manual_lists_every_command_with_its_arguments() {
    let mut writ = Cli::command();
    writ.build();
    assert_generated("reference/commands.md", &sections_below(&mut writ));
}
