//! Generates `docs/reference/cli.md` from the commands' definitions, and fails when that page is stale.

use std::fs;
use std::path::Path;

use clap::builder::StyledStr;
use clap::{Arg, ArgAction, Command};

use super::definition;
use super::groups::GROUPS;

const REGENERATE: &str = "TOWLINE_UPDATE_DOCS=1 cargo test --workspace reference";

#[test]
fn the_reference_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/cli.md");
    let page = page(&built_definition());
    if std::env::var("TOWLINE_UPDATE_DOCS").as_deref() == Ok("1") {
        fs::write(&path, &page).unwrap();
    }
    let stored = fs::read_to_string(&path).unwrap_or_default();
    assert!(stored == page, "docs/reference/cli.md is stale. Regenerate it with:\n\n    {REGENERATE}\n");
}

#[test]
fn every_command_and_argument_has_help() {
    fn check(command: &Command) {
        let name = full_name(command);
        assert!(command.get_about().is_some(), "\"{name}\" has no help");
        for argument in own_arguments(command) {
            assert!(argument.get_help().is_some(), "{argument} of \"{name}\" has no help");
        }
        for subcommand in subcommands(command) {
            check(subcommand);
        }
    }
    check(&built_definition());
}

/// Building gives each command its full name, and each argument its number of values.
fn built_definition() -> Command {
    let mut towline = definition();
    towline.build();
    towline
}

fn page(towline: &Command) -> String {
    let mut blocks = vec![
        format!("<!-- Generated from the help text. To update it, run: {REGENERATE} -->"),
        "# Command line".to_owned(),
        description(towline),
        "`towline help COMMAND` prints the same text as this page. [Environment](environment.md) lists the environment \
         variables and the files in the data folder."
            .to_owned(),
        overview(towline),
        "## Common options".to_owned(),
        "Every command takes these.".to_owned(),
        argument_table(towline.get_arguments().filter(|argument| argument.is_global_set())),
    ];
    for group in GROUPS {
        blocks.push(format!("## {}", group.heading));
        for command in group.members(towline) {
            add_section(&mut blocks, command, "###");
        }
    }
    blocks.join("\n\n") + "\n"
}

/// Returns a table of the groups, with a link to each command's section.
fn overview(towline: &Command) -> String {
    let mut table = String::from("| Purpose | Commands |\n|---|---|");
    for group in GROUPS {
        let names = group.members(towline).map(Command::get_name);
        let links: Vec<String> = names.map(|name| format!("[`{name}`](#towline-{name})")).collect();
        table += &format!("\n| {} | {} |", group.heading, links.join(", "));
    }
    table
}

fn add_section(blocks: &mut Vec<String>, command: &Command, heading_marks: &str) {
    blocks.push(format!("{heading_marks} `{}`", full_name(command)));
    blocks.push(description(command));
    let usage = command.clone().render_usage().to_string();
    blocks.push(code_block(usage.trim_start_matches("Usage: ")));
    if own_arguments(command).next().is_some() {
        blocks.push(argument_table(own_arguments(command)));
    }
    if let Some(after_help) = command.get_after_long_help().or(command.get_after_help()) {
        blocks.push(code_block(&after_help.to_string()));
    }
    for subcommand in subcommands(command) {
        add_section(blocks, subcommand, &format!("{heading_marks}#"));
    }
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set() && subcommand.get_name() != "help")
}

/// Leaves out the arguments that every command has.
fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| {
        let is_built_in = matches!(argument.get_action(), ArgAction::Help | ArgAction::Version);
        !is_built_in && !argument.is_global_set() && !argument.is_hide_set()
    })
}

fn description(command: &Command) -> String {
    paragraphs(command.get_long_about().or(command.get_about())).join("\n\n")
}

fn argument_table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut table = String::from("| Argument | Meaning |\n|---|---|");
    for argument in arguments {
        let spellings = spellings(argument).replace('|', "\\|");
        table += &format!("\n| {spellings} | {} |", meaning(argument));
    }
    table
}

fn spellings(argument: &Arg) -> String {
    let mut spellings = Vec::new();
    if let Some(short) = argument.get_short() {
        spellings.push(format!("`-{short}`"));
    }
    spellings.push(format!("`{argument}`"));
    for alias in argument.get_visible_aliases().unwrap_or_default() {
        spellings.push(format!("`--{alias}`"));
    }
    spellings.join(", ")
}

fn meaning(argument: &Arg) -> String {
    let mut sentences = paragraphs(argument.get_long_help().or(argument.get_help()));
    if argument.get_action().takes_values() {
        let values: Vec<String> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            sentences.push(format!("One of {}.", values.join(", ")));
        }
        for default in argument.get_default_values() {
            sentences.push(format!("Default: `{}`.", default.display()));
        }
    }
    if let Some(variable) = argument.get_env() {
        sentences.push(format!("Environment variable: `{}`.", variable.display()));
    }
    sentences.join(" ")
}

/// Returns the paragraphs of a help text as markdown, each with a full stop.
fn paragraphs(help: Option<&StyledStr>) -> Vec<String> {
    let text = help.unwrap_or_default().to_string();
    text.split("\n\n").map(|paragraph| format!("{}.", escape(paragraph.trim_end_matches('.')))).collect()
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if matches!(character, '\\' | '*' | '<' | '|' | '$' | '~' | '`') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

fn code_block(text: &str) -> String {
    format!("```text\n{text}\n```")
}
