//! Groups the commands by purpose in `towline --help`. By itself, clap lists them all under one heading.

use clap::Command;

pub(super) struct Group {
    pub(super) heading: &'static str,
    pub(super) commands: &'static [&'static str],
}

pub(super) const GROUPS: &[Group] = &[
    Group { heading: "Run the daemon", commands: &["serve", "status", "check", "reload"] },
    Group { heading: "Use MCP servers", commands: &["import", "connect", "login", "logout", "tools", "call", "stdio"] },
    Group { heading: "Run commands", commands: &["run", "ps", "logs", "pause", "resume", "cancel"] },
    Group { heading: "Work with agents", commands: &["task", "agent", "prp", "verify", "hook", "supervise"] },
    Group {
        heading: "Approve and review actions",
        commands: &["approvals", "approve", "reject", "grants", "policy", "notifications", "activity", "audit"],
    },
    Group { heading: "Give access", commands: &["key", "pair"] },
    Group { heading: "Run on several machines", commands: &["node", "db"] },
    Group { heading: "Set up your shell", commands: &["completions"] },
];

impl Group {
    /// Returns the definitions of this group's commands, in the group's order.
    pub(super) fn members<'a>(&self, towline: &'a Command) -> impl Iterator<Item = &'a Command> {
        self.commands.iter().filter_map(|name| towline.find_subcommand(name))
    }
}

pub(super) fn with_grouped_help(towline: Command) -> Command {
    let header = towline.get_styles().get_header();
    let literal = towline.get_styles().get_literal();
    let width = towline.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for group in GROUPS {
        template += &format!("{header}{}:{header:#}\n", group.heading);
        for command in group.members(&towline) {
            let name = command.get_name();
            let summary = command.get_about().unwrap_or_default();
            template += &format!("  {literal}{name:width$}{literal:#}  {summary}\n");
        }
        template += "\n";
    }
    template += &format!("{header}Options:{header:#}\n");
    template += "{options}\n\nRun \"towline help COMMAND\" to learn more about a command.";
    towline.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::definition;

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let towline = definition();
        let mut visible: Vec<&str> =
            towline.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name).collect();
        let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|group| group.commands).copied().collect();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }

    #[test]
    fn every_command_that_a_message_tells_people_to_run_exists() {
        let towline = definition();
        let advice = regex::Regex::new(r#"(?:\\"|: |\(|\{ ")towline ([a-z]+)[ "\\)]"#).unwrap();
        let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).into_iter().map(Result::unwrap);
        let mut count = 0;
        for file in files.filter(|file| file.path().extension().is_some_and(|extension| extension == "rs")) {
            for found in advice.captures_iter(&std::fs::read_to_string(file.path()).unwrap()) {
                let exists = &found[1] == "help" || towline.find_subcommand(&found[1]).is_some();
                assert!(exists, "{}: {}", file.path().display(), &found[0]);
                count += 1;
            }
        }
        assert!(count > 50, "the pattern finds only {count}");
    }

    /// clap does not wrap the text of a template.
    #[test]
    fn the_list_of_commands_fits_a_narrow_terminal() {
        let help = definition().render_help().to_string();
        let list = help.lines().skip_while(|line| !line.starts_with("Usage:")).take_while(|line| *line != "Options:");
        for line in list {
            assert!(line.len() <= 80, "shorten this summary: {line}");
        }
    }
}
