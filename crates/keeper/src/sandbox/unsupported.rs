//! Other systems than Linux have no sandbox, so a program that has one does not start there.

use std::io;
use std::path::PathBuf;

use towline_proxy::Proxy;

use super::{Additions, NotEntered, Sandbox};

const NEEDS_LINUX: &str = "a sandbox needs Linux";

pub fn sandbox_gaps(_: &Sandbox) -> Result<Vec<&'static str>, String> {
    Err(NEEDS_LINUX.into())
}

impl Sandbox {
    pub fn confine_reading(&self, _: &[PathBuf]) -> Result<(), String> {
        Err(NEEDS_LINUX.into())
    }
}

pub(crate) enum Rules {}

impl Rules {
    pub(crate) fn new(_: &Sandbox, _: &Additions) -> Result<(Self, Services), String> {
        Err(NEEDS_LINUX.into())
    }

    pub(crate) fn before_user_change(&self) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn after_user_change(&self) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn enforce(&mut self) -> io::Result<()> {
        match *self {}
    }
}

pub(crate) enum Services {}

impl Services {
    pub(crate) fn start(self) -> io::Result<Option<Proxy>> {
        match self {}
    }

    pub(crate) fn explain(self, _: &io::Error) -> Option<NotEntered> {
        match self {}
    }
}
