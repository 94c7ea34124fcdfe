//! Values that check themselves while they are read, so that an error points at the value.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use toml::Value;
use towline_keeper::Inherit;

/// Keeps deadlines far from overflowing.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A duration above zero, such as `"30s"`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Time(pub(super) Duration);

impl TryFrom<Value> for Time {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let time = value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        let time = time.ok_or("expected a duration with its unit, such as \"500ms\", \"30s\", \"5m\" or \"24h\"")?;
        (!time.is_zero() && time <= LONGEST)
            .then_some(Self(time))
            .ok_or("a duration is above zero and at most 10 years")
    }
}

/// A duration, or `"never"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Lifetime(pub(super) Option<Duration>);

impl TryFrom<Value> for Lifetime {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if value.as_str() == Some("never") {
            return Ok(Self(None));
        }
        Time::try_from(value).map(|time| Self(Some(time.0))).map_err(|problem| format!("{problem}; or write \"never\""))
    }
}

/// A number of bytes above zero, such as `1024` or `"32MiB"`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Size(pub(super) u64);

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let bytes = match value {
            Value::Integer(bytes) => bytes.try_into().ok(),
            Value::String(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0),
            _ => None,
        };
        bytes.filter(|bytes| *bytes > 0).map(Self).ok_or("expected a size above zero, such as \"32MiB\" or 1048576")
    }
}

/// The name of a server or a runner. It stands in URLs and in rules.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if ["towline", "supervise"].contains(&name.as_str()) {
            return Err("this name is reserved for Towline's own tools; choose another");
        }
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let fits = plain && name.len() <= 64 && name.starts_with(char::is_alphanumeric);
        fits.then_some(Self(name))
            .ok_or("a name is up to 64 ASCII letters, digits, \"_\", \"-\" or \".\", and starts with a letter or digit")
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct EnvName(pub(super) String);

impl TryFrom<String> for EnvName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        (!name.is_empty() && !name.contains(['=', '\0']))
            .then_some(Self(name))
            .ok_or("a variable's name is not empty and holds no \"=\"")
    }
}

/// Its error never repeats the value, which may be a secret.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct EnvValue(pub(super) String);

impl TryFrom<Value> for EnvValue {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Integer(_) | Value::Boolean(_) => Ok(Self(value.to_string())),
            _ => Err("expected a string; put the value in quotes"),
        }
    }
}

/// `true`, `false`, or a list of names.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct InheritEnv(pub(super) Inherit);

impl TryFrom<Value> for InheritEnv {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Boolean(true) => Ok(Self(Inherit::All)),
            Value::Boolean(false) => Ok(Self(Inherit::Only(Vec::new()))),
            names => names
                .try_into()
                .map(|names| Self(Inherit::Only(names)))
                .map_err(|_| "expected true, false or a list of names"),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Database(pub(super) String);

impl TryFrom<String> for Database {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // A password with "/", "?" or "#" can end the host early, and would be shown in errors as part of the address.
        let is_whole = |url: url::Url| {
            let is_credential = |pair: &str| pair.starts_with("user=") || pair.starts_with("password=");
            let mut pairs = url.query().unwrap_or_default().split('&');
            !url.path().contains('@')
                && url.fragment().is_none()
                && pairs.all(|it| is_credential(it) || !it.contains('@'))
        };
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) if text.parse().is_ok_and(is_whole) => Ok(Self(text)),
            Some(("postgres" | "postgresql", _)) => {
                Err("expected a URL such as \"postgres://user:password@host:5432/towline\"; in a password or a name, \
                 percent-encode / as %2F, ? as %3F, # as %23 and @ as %40")
            }
            _ => Err("expected a URL such as \"postgres://user@host/towline\""),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct HttpUrl(pub(super) url::Url);

impl TryFrom<String> for HttpUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = url::Url::parse(&text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none());
        url.map(Self).ok_or("expected an http or https URL, such as \"http://host:8000\"")
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct HeaderName(pub(super) String);

impl TryFrom<String> for HeaderName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let fits = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        fits.then_some(Self(name)).ok_or("a header's name holds letters, digits, \"-\" and \"_\"")
    }
}

/// Its error never repeats the value, which may be a secret.
#[derive(Deserialize)]
#[serde(try_from = "EnvValue")]
pub(super) struct HeaderValue(pub(super) http::HeaderValue);

impl TryFrom<EnvValue> for HeaderValue {
    type Error = &'static str;

    fn try_from(EnvValue(text): EnvValue) -> Result<Self, Self::Error> {
        let mut value =
            http::HeaderValue::from_str(text.trim()).map_err(|_| "a header's value is one line of ASCII text")?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

/// What goes before a server's names.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Prefix(pub(super) String);

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let fits = text.len() <= 32 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        fits.then_some(Self(text)).ok_or("a prefix is up to 32 ASCII letters, digits, \"_\" or \"-\"")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(super) struct Globs(pub(super) globset::GlobSet);

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let globs: Result<Vec<_>, _> = patterns.iter().map(|pattern| globset::Glob::new(pattern)).collect();
        globset::GlobSet::new(globs?).map(Self)
    }
}

/// One path, or a list of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Paths(pub(super) Vec<PathBuf>);

impl TryFrom<Value> for Paths {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        one_or_more(value).map(Self).ok_or("expected a path, or a list of paths")
    }
}

/// One text, or a list of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Texts(pub(super) Vec<String>);

impl TryFrom<Value> for Texts {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        one_or_more(value).map(Self).ok_or("expected a string, or a list of strings")
    }
}

fn one_or_more<T: serde::de::DeserializeOwned>(value: Value) -> Option<Vec<T>> {
    if value.is_str() { Value::Array(vec![value]) } else { value }.try_into().ok()
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Network(pub(super) ipnet::IpNet);

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let network = text.parse().ok().or_else(|| text.parse::<std::net::IpAddr>().ok().map(Into::into));
        network.map(Self).ok_or("expected an IP address, or a range such as \"10.0.0.0/8\"")
    }
}

/// A host's name in lower case, without its port.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Host(pub(super) String);

impl TryFrom<String> for Host {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let origin = Origin::try_from(format!("http://{text}")).ok().filter(|_| !text.contains(['/', '*']));
        origin.map(|origin| Self(origin.host)).ok_or("expected a host's name alone, such as \"box.example.net\"")
    }
}

/// A scheme, host and port, spelled as a browser sends them.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin {
    pub origin: String,
    pub host: String,
}

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = url::Url::parse(&text)
            .ok()
            .filter(|url| ["", "/"].contains(&url.path()) && url.query().is_none() && url.username().is_empty());
        let origin = url.filter(|_| !text.contains('*')).and_then(|url| {
            let host = url.host_str()?.to_owned();
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            Some(Self { origin: format!("{}://{host}{port}", url.scheme()), host })
        });
        origin.ok_or("expected a scheme and a host with no path or wildcard, such as \"https://box.example.net\"")
    }
}

/// An address to listen on.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl Default for Listen {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 8003).into())
    }
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address =
            text.strip_prefix("localhost:").map_or_else(|| text.parse(), |port| format!("127.0.0.1:{port}").parse());
        address.map(Self).map_err(|_| "expected an IP address and a port, such as \"127.0.0.1:8003\" or \"[::1]:8003\"")
    }
}

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    /// Text on a terminal, else JSON.
    #[default]
    Auto,
    Text,
    Json,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.origin)
    }
}
