//! The tables of the config file that describe MCP servers.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_gateway::{Exposure, Isolation, Protocol, Remote, RemoteKind, ServerSettings, Transport};
use towline_keeper::Program;

use super::ConfigError;
use super::file::{MINUTE, count, time};
use super::programs::{confined, program, resolve};
use super::values::{EnvName, EnvValue, Globs, HeaderName, HeaderValue, HttpUrl, InheritEnv, Lifetime, Prefix, Time};
use crate::DEFAULT_SERVER;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<EnvName, EnvValue>>,
    env_file: Option<PathBuf>,
    inherit_env: Option<InheritEnv>,
    cwd: Option<PathBuf>,
    user: Option<String>,
    sandbox: Option<super::sandbox::Keys>,
    url: Option<HttpUrl>,
    headers: Option<BTreeMap<HeaderName, HeaderValue>>,
    transport: Option<RemoteKind>,
    #[serde(rename = "enabled")]
    _enabled: Option<bool>,
    prefix: Option<Prefix>,
    include: Option<Globs>,
    exclude: Option<Globs>,
    isolation: Option<Isolation>,
    protocol: Option<Protocol>,
    pool: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
    queue: Option<usize>,
    cache: Option<BTreeMap<String, Time>>,
    timeout: Option<Time>,
    start_timeout: Option<Time>,
    idle_timeout: Option<Lifetime>,
}

#[derive(Deserialize)]
#[serde(try_from = "Keys")]
pub(super) struct Server(Keys);

impl TryFrom<Keys> for Server {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        let Keys { command, args, env, env_file, inherit_env, cwd, user, .. } = &keys;
        let is_local = command.is_some() || args.is_some() || env.is_some() || env_file.is_some();
        match (&keys.url, command) {
            (Some(_), _)
                if is_local || inherit_env.is_some() || cwd.is_some() || user.is_some() || keys.sandbox.is_some() =>
            {
                Err(
                    "a server with url is remote, and takes no command, args, env, env_file, inherit_env, cwd, user or sandbox",
                )
            }
            (None, Some(command)) if command.trim().is_empty() => Err("its command is empty"),
            (None, None) => Err("missing key `command`, or `url` for a remote server"),
            (None, _) if keys.headers.is_some() || keys.transport.is_some() => {
                Err("headers and transport are for a remote server, which has a url and no command")
            }
            _ if keys.queue.is_some() && keys.concurrency.is_none() => Err("a queue needs a concurrency"),
            _ => Ok(Self(keys)),
        }
    }
}

/// The server that a command line gives.
pub(super) fn of_command(program: Program) -> (ServerSettings, Exposure) {
    settings(DEFAULT_SERVER, Transport::Stdio(program), Keys::default())
}

fn settings(name: &str, transport: Transport, keys: Keys) -> (ServerSettings, Exposure) {
    let settings = ServerSettings {
        transport,
        isolation: keys.isolation.unwrap_or_default(),
        protocol: keys.protocol.unwrap_or_default(),
        pool: count(keys.pool, 1),
        timeout: time(keys.timeout, 5 * MINUTE),
        start_timeout: time(keys.start_timeout, MINUTE),
        idle_timeout: keys.idle_timeout.map_or(Some(30 * MINUTE), |lifetime| lifetime.0),
        concurrency: keys.concurrency.map(NonZeroUsize::get),
        queue: keys.queue.unwrap_or(1000),
        cache: keys.cache.into_iter().flatten().map(|(tool, life)| (tool, life.0)).collect(),
    };
    let exposure = Exposure {
        prefix: keys
            .prefix
            .map_or_else(|| if name == DEFAULT_SERVER { "".into() } else { format!("{name}__") }, |it| it.0),
        include: keys.include.map(|globs| globs.0),
        exclude: keys.exclude.map(|globs| globs.0).unwrap_or_default(),
    };
    (settings, exposure)
}

impl Server {
    pub(super) fn env_file(&self) -> Option<&PathBuf> {
        self.0.env_file.as_ref()
    }

    pub(super) fn into_settings(self, name: &str, base: &Path) -> Result<(ServerSettings, Exposure), ConfigError> {
        let Self(mut keys) = self;
        let transport = match keys.url.take() {
            Some(url) => {
                let headers = keys.headers.take().into_iter().flatten().map(|(name, value)| (name.0, value.0));
                let headers = headers.filter_map(|(name, value)| Some((name.try_into().ok()?, value))).collect();
                Transport::Remote(Remote { url: url.0, headers, kind: keys.transport.unwrap_or_default() })
            }
            None => {
                let mut env =
                    keys.env_file.take().map(|path| read_env(&resolve(base, &path))).transpose()?.unwrap_or_default();
                env.extend(keys.env.take().into_iter().flatten());
                let (command, args) = (keys.command.take().unwrap_or_default(), keys.args.take().unwrap_or_default());
                let (inherit, cwd) = (keys.inherit_env.take().unwrap_or_default(), keys.cwd.take());
                let mut program = confined(
                    base,
                    program(base, command, args, env, inherit, cwd, keys.user.take()),
                    keys.sandbox.take(),
                );
                if program.cwd.is_none() {
                    // The config's folder is nobody's to write.
                    program.cwd = Some(base.into());
                    program
                        .sandbox
                        .iter_mut()
                        .for_each(|it| (it.opens_cwd, it.read) = (false, [&it.read[..], &[base.into()]].concat()));
                }
                Transport::Stdio(program)
            }
        };
        Ok(settings(name, transport, keys))
    }
}

/// Lines of `NAME=value`. Nothing in a value is expanded, and no error shows one.
fn read_env(path: &Path) -> Result<BTreeMap<EnvName, EnvValue>, ConfigError> {
    let pair = |line: &str| {
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        let value = match value.trim().split_at_checked(1) {
            Some((quote @ ("\"" | "'"), rest)) => rest.rsplit_once(quote)?.0,
            _ => value.split(" #").next()?.trim(),
        };
        Some((name.trim().to_owned().try_into().ok()?, EnvValue(value.into())))
    };
    let text = super::text::read(path)?;
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let problem = |number| ConfigError::whole(path, format_args!("line {number} is not NAME=value on one line"));
    lines.map(|(line, number)| pair(line).ok_or_else(|| problem(number))).collect()
}
