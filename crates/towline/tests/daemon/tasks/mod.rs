//! Tasks, through REST, with real git repositories and an agent that the test plays.

mod commands;
mod evidence;
mod gate;
mod merging;
mod recovery;
mod starting;
mod steering;
