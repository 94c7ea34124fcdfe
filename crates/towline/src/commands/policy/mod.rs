//! `towline policy`.

mod replay;
mod show;
mod test;

use towline_gate::Effect;

use crate::cli::Common;
use crate::output;

const TEST_EXAMPLES: &str = "\
Examples:
  towline policy test tool:git/git_reset
  towline policy test run:default '{\"command\": \"git push\"}'";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say which rule decides each part of an action
    ///
    /// Nothing runs. This asks the running daemon, or reads the config file if there is none.
    #[command(after_long_help = TEST_EXAMPLES)]
    Test(test::TestArgs),
    /// Print the rules that are in force, with those of the preset
    ///
    /// This asks the running daemon, or reads the config file if there is none.
    Show(show::ShowArgs),
    /// Show what a draft config would have decided differently
    ///
    /// This tries the draft's rules on the running daemon's activity record. Nothing runs, and nothing changes. Paths are
    /// followed as they are now, on this machine.
    Replay(replay::ReplayArgs),
}

pub(super) async fn run(common: &Common, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Test(args) => test::run(common, args).await,
        Command::Replay(args) => replay::run(common, args).await,
        Command::Show(args) => show::run(common, args).await,
    }
}

fn decision_name(decision: Option<Effect>) -> String {
    decision.map_or("no opinion".into(), output::name)
}
