//! A conversation as the console and the command line show it. Nothing here does any I/O.
//!
//! A queue's messages make a [`history`] of turns. Each turn's entries in its run's transcript make its [`Steps`].

mod colours;
mod history;
mod steps;
mod tool;

pub use self::colours::{Colour, Coloured, Style};
pub use self::history::{HistoryItem, history};
pub use self::steps::{Prompt, Steering, Step, Steps, TurnEnd};
pub use self::tool::{Tool, ToolState};
