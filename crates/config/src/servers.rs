//! The tables `[servers.NAME]`, which describe MCP servers.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_gateway::{Exposure, Isolation, Pin, Protocol, Remote, RemoteKind, ServerSettings, Transport};
use towline_keeper::Program;

use crate::programs::ProgramKeys;
#[cfg(test)]
use crate::reference::{OneOf, default_word};
use crate::sites::ToolPaths;
use crate::values::{EnvName, EnvValue, Globs, HeaderName, HeaderValue, HttpUrl, InheritEnv, Lifetime, Prefix, Time};
use crate::{ConfigError, DEFAULT_SERVER, oauth, sandbox};

const DEFAULT_QUEUE: usize = 1000;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Keys {
    /// The program to start, which speaks MCP on its standard input and output. No shell reads this, so its arguments
    /// belong in `args`.
    command: Option<String>,
    /// The program's arguments. No shell reads them.
    args: Option<Vec<String>>,
    /// Environment variables to set for the program. They win over those in `env_file`.
    env: Option<BTreeMap<EnvName, EnvValue>>,
    /// A file with more environment variables, one `NAME=value` on each line. A line may start with `export`, a value
    /// may be in quotes, and `#` starts a comment at the start of a line or after a space. Nothing in a value is
    /// expanded.
    #[cfg_attr(test, schemars(title = "path"))]
    env_file: Option<PathBuf>,
    /// Which of the daemon's environment variables the program gets. `true` gives it all, except those that the config
    /// names as `${VAR}`. `false` gives it none. A list such as `["PATH", "HOME"]` gives it exactly those. Towline's
    /// own tokens are never inherited.
    ///
    /// Default: `true`; with a `sandbox`, only ordinary variables such as `PATH` and `HOME`
    inherit_env: Option<InheritEnv>,
    /// The program's working directory.
    ///
    /// Default: the config file's folder
    #[cfg_attr(test, schemars(title = "path"))]
    cwd: Option<PathBuf>,
    /// The user to run the program as. The daemon must run as root for this.
    ///
    /// Default: the daemon's
    user: Option<String>,
    /// Confines the program, and all that it starts, to the listed paths, its `cwd` and the system's folders. Its
    /// only way to the network is Towline's proxy. `sandbox = true` is the same as an empty table. A server with no `cwd` can
    /// read the config file's folder, but not write it. A sandbox needs Linux 6.2 or later; elsewhere the program does not
    /// start.
    #[serde(default)]
    sandbox: sandbox::Setting,
    /// The URL of a remote server. A remote server takes no `command`, `args`, `env`, `env_file`, `inherit_env`, `cwd`,
    /// `user` or `sandbox`.
    url: Option<HttpUrl>,
    /// HTTP headers to send to a remote server, such as `{ Authorization = "Bearer ${TOKEN}" }`.
    headers: Option<BTreeMap<HeaderName, HeaderValue>>,
    /// Says how to sign in to a remote server with OAuth. Most servers need none of these keys: run `towline login NAME`.
    oauth: Option<oauth::Keys>,
    /// How to talk to a remote server: `"http"` is Streamable HTTP, and `"sse"` is the older HTTP+SSE. Naming one saves
    /// Towline from finding out.
    #[cfg_attr(test, schemars(with = "Option<OneOf<RemoteKind>>", extend("default" = default_word::<RemoteKind>())))]
    transport: Option<RemoteKind>,
    /// `false` leaves the server out, and also a server of the same name in a client's config file.
    // A server that is not enabled is removed before its table is read, so nothing reads this.
    #[serde(rename = "enabled")]
    _enabled: bool,
    /// The text that goes before the names of the server's tools at `/mcp`, so that two servers can't clash. `__` is
    /// added to it unless it ends in `_` or `-`. `""` is no prefix.
    ///
    /// Default: `NAME__`; none for the server `default`
    prefix: Option<Prefix>,
    /// Offers only the tools whose names match one of these globs, such as `["git_*"]`. A tool that is left out can't
    /// be listed or called at any endpoint.
    ///
    /// Default: all tools
    include: Option<Globs>,
    /// Leaves out the tools whose names match one of these globs.
    exclude: Option<Globs>,
    /// What happens when one of the server's tools is new, or is described otherwise than before. `"warn"` shows you the
    /// diff. `"hold"` also withholds the tool from clients until you approve it. `"off"` does not look.
    #[cfg_attr(test, schemars(with = "OneOf<Pin>", extend("default" = default_word::<Pin>())))]
    pin: Pin,
    /// Says which arguments of a tool are paths, so that rules with `reads` or `writes` apply to it. The heading has the
    /// tool's name. A relative path starts at the server's `cwd`. The tools of the official filesystem and git servers
    /// are known already.
    paths: BTreeMap<String, ToolPaths>,
    /// With `"shared"`, all clients use the same processes. `"client"` gives each client a process of its own.
    #[cfg_attr(test, schemars(with = "OneOf<Isolation>", extend("default" = default_word::<Isolation>())))]
    isolation: Isolation,
    /// Which MCP the server speaks: `"legacy"` starts with `initialize`, and `"modern"` is the revision 2026-07-28.
    /// Naming one saves Towline from finding out.
    #[cfg_attr(test, schemars(with = "OneOf<Protocol>", extend("default" = default_word::<Protocol>())))]
    protocol: Protocol,
    /// The most processes that share the server's calls. Another starts when all are busy, so raise this only for a
    /// server that keeps no state.
    pool: NonZeroUsize,
    /// The most calls that the server gets at once. Lists and requests about MCP tasks don't wait for a turn.
    ///
    /// Default: no limit
    concurrency: Option<NonZeroUsize>,
    /// How many more calls may wait for their turn, each for at most `timeout`. The rest are refused at once. It needs
    /// `concurrency`.
    #[cfg_attr(test, schemars(extend("default" = DEFAULT_QUEUE)))]
    queue: Option<usize>,
    /// The tools whose results are cached, and for how long, such as `{ git_log = "30s" }`. List only tools that change
    /// nothing.
    cache: BTreeMap<String, Time>,
    /// How long a call may be silent. A progress report resets the time, and waiting for the client's answer to a
    /// question doesn't count.
    timeout: Time,
    /// How long the server may take to answer its first request.
    start_timeout: Time,
    /// How long a process lives while nobody uses it. A subscription to a resource, or a task, counts as use.
    idle_timeout: Lifetime,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            command: None,
            args: None,
            env: None,
            env_file: None,
            inherit_env: None,
            cwd: None,
            user: None,
            sandbox: sandbox::Setting::default(),
            url: None,
            headers: None,
            oauth: None,
            transport: None,
            _enabled: true,
            prefix: None,
            include: None,
            exclude: None,
            pin: Pin::default(),
            paths: BTreeMap::new(),
            isolation: Isolation::default(),
            protocol: Protocol::default(),
            pool: NonZeroUsize::MIN,
            concurrency: None,
            queue: None,
            cache: BTreeMap::new(),
            timeout: Time::minutes(5),
            start_timeout: Time::minutes(1),
            idle_timeout: Lifetime(Some(Time::minutes(30))),
        }
    }
}

impl Keys {
    fn has_local_keys(&self) -> bool {
        self.command.is_some()
            || self.args.is_some()
            || self.env.is_some()
            || self.env_file.is_some()
            || self.inherit_env.is_some()
            || self.cwd.is_some()
            || self.user.is_some()
            || self.sandbox.0.is_some()
    }

    /// Takes out the keys that describe a remote server.
    fn take_remote(&mut self, url: HttpUrl, base: &Path) -> Result<Remote, ConfigError> {
        let mut headers = http::HeaderMap::new();
        for (name, value) in self.headers.take().unwrap_or_default() {
            if let Ok(name) = http::HeaderName::try_from(name.0) {
                headers.append(name, value.0);
            }
        }
        let oauth = Box::new(self.oauth.take().unwrap_or_default().into_settings(base)?);
        Ok(Remote { url: url.0, headers, kind: self.transport.unwrap_or_default(), oauth })
    }

    /// Takes out the keys that describe a local server.
    fn take_program(&mut self, base: &Path) -> Result<Program, ConfigError> {
        let keys = ProgramKeys {
            command: self.command.take().unwrap_or_default(),
            args: self.args.take().unwrap_or_default(),
            env: self.env.take().unwrap_or_default(),
            env_file: self.env_file.take(),
            inherit_env: self.inherit_env.take().unwrap_or_default(),
            cwd: self.cwd.take(),
            user: self.user.take(),
            sandbox: std::mem::take(&mut self.sandbox),
        };
        let mut program = keys.into_program(base)?;
        if program.cwd.is_none() {
            program.cwd = Some(base.into());
            // A sandbox may read the config's folder, but never write it.
            if let Some(sandbox) = &mut program.sandbox {
                sandbox.opens_cwd = false;
                sandbox.read.push(base.into());
            }
        }
        Ok(program)
    }

    fn into_settings(self, name: &str, transport: Transport) -> (ServerSettings, Exposure) {
        let settings = ServerSettings {
            transport,
            isolation: self.isolation,
            protocol: self.protocol,
            pool: self.pool.get(),
            timeout: self.timeout.0,
            start_timeout: self.start_timeout.0,
            idle_timeout: self.idle_timeout.0.map(|time| time.0),
            concurrency: self.concurrency.map(NonZeroUsize::get),
            queue: self.queue.unwrap_or(DEFAULT_QUEUE),
            cache: self.cache.into_iter().map(|(tool, time)| (tool, time.0)).collect(),
        };
        let prefix = match self.prefix {
            Some(prefix) => prefix.0,
            None if name == DEFAULT_SERVER => String::new(),
            None => format!("{name}__"),
        };
        let exposure = Exposure {
            prefix,
            include: self.include.map(|globs| globs.0),
            exclude: self.exclude.map(|globs| globs.0).unwrap_or_default(),
            pin: self.pin,
        };
        (settings, exposure)
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Keys")]
pub(crate) struct Server(Keys);

impl TryFrom<Keys> for Server {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        if keys.url.is_some() {
            if keys.has_local_keys() {
                return Err(
                    "a server with url is remote, and takes no command, args, env, env_file, inherit_env, cwd, user or sandbox",
                );
            }
            if let Some(oauth) = &keys.oauth {
                oauth.check()?;
                let has_user = keys.url.as_ref().is_some_and(|url| !url.0.username().is_empty());
                if has_user
                    || keys.headers.iter().flatten().any(|(name, _)| name.0.eq_ignore_ascii_case("authorization"))
                {
                    return Err("a server with an oauth table takes no Authorization header, and no user in its url");
                }
            }
        } else {
            let command = keys.command.as_ref().ok_or("missing key `command`, or `url` for a remote server")?;
            if command.trim().is_empty() {
                return Err("its command is empty");
            }
            if keys.headers.is_some() || keys.transport.is_some() || keys.oauth.is_some() {
                return Err("oauth, headers and transport are for a remote server, which has a url and no command");
            }
        }
        if keys.queue.is_some() && keys.concurrency.is_none() {
            return Err("a queue needs a concurrency");
        }
        Ok(Self(keys))
    }
}

impl Server {
    pub(crate) fn sandbox(&self) -> &sandbox::Setting {
        &self.0.sandbox
    }

    pub(crate) fn env_file(&self) -> Option<&Path> {
        self.0.env_file.as_deref()
    }

    pub(crate) fn private_key_file(&self) -> Option<&Path> {
        self.0.oauth.as_ref()?.private_key.as_deref()
    }

    pub(crate) fn tool_paths(&self) -> &BTreeMap<String, ToolPaths> {
        &self.0.paths
    }

    pub(crate) fn into_settings(self, name: &str, base: &Path) -> Result<(ServerSettings, Exposure), ConfigError> {
        let Self(mut keys) = self;
        let transport = match keys.url.take() {
            Some(url) => Transport::Remote(keys.take_remote(url, base)?),
            None => Transport::Stdio(keys.take_program(base)?),
        };
        Ok(keys.into_settings(name, transport))
    }
}

/// Returns the settings of a server that is given on the command line.
pub(crate) fn of_command(program: Program) -> (ServerSettings, Exposure) {
    Keys::default().into_settings(DEFAULT_SERVER, Transport::Stdio(program))
}
