//! Values that check themselves while they are read, so that an error points at the value.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use toml::Value;
use towline_keeper::Inherit;
use url::Url;

/// This bound keeps deadlines far from overflowing.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Makes a default for a key that can't be zero.
pub(crate) const fn nonzero_u32(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("the default is above zero")
}

/// Makes a default for a key that can't be zero.
pub(crate) const fn nonzero_usize(number: usize) -> NonZeroUsize {
    NonZeroUsize::new(number).expect("the default is above zero")
}

/// Whether `text` holds only ASCII letters, digits and the given `punctuation`.
fn is_alphanumeric_or(punctuation: &str, text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

/// A duration above zero, such as `"30s"`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Time(pub(crate) Duration);

impl Time {
    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub(crate) const fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes * 60)
    }

    pub(crate) const fn hours(hours: u64) -> Self {
        Self::minutes(hours * 60)
    }

    pub(crate) const fn days(days: u64) -> Self {
        Self::hours(days * 24)
    }
}

impl TryFrom<Value> for Time {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let time = value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        let time = time.ok_or("expected a duration with its unit, such as \"500ms\", \"30s\", \"5m\" or \"24h\"")?;
        if time.is_zero() || time > LONGEST {
            return Err("a duration is above zero and at most 10 years");
        }
        Ok(Self(time))
    }
}

/// A duration, or `"never"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Lifetime(pub(crate) Option<Time>);

impl TryFrom<Value> for Lifetime {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if value.as_str() == Some("never") {
            return Ok(Self(None));
        }
        let time = Time::try_from(value).map_err(|problem| format!("{problem}; or write \"never\""))?;
        Ok(Self(Some(time)))
    }
}

/// A number of bytes above zero, such as `1024` or `"32MiB"`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Size(pub(crate) u64);

impl Size {
    pub(crate) const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub(crate) const fn gibibytes(count: u64) -> Self {
        Self(count << 30)
    }
}

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let bytes = match value {
            Value::Integer(bytes) => bytes.try_into().ok(),
            Value::String(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0),
            _ => None,
        };
        match bytes {
            Some(bytes) if bytes > 0 => Ok(Self(bytes)),
            _ => Err("expected a size above zero, such as \"32MiB\" or 1048576"),
        }
    }
}

/// The name of a server or a runner. It stands in URLs and in rules.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(pub(crate) String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if ["towline", "supervise"].contains(&name.as_str()) {
            return Err("this name is reserved for Towline's own tools; choose another");
        }
        if name.len() > 64 || !is_alphanumeric_or("_-.", &name) || !name.starts_with(char::is_alphanumeric) {
            return Err(
                "a name is up to 64 ASCII letters, digits, \"_\", \"-\" or \".\", and starts with a letter or digit",
            );
        }
        Ok(Self(name))
    }
}

/// The name of an environment variable.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct EnvName(pub(crate) String);

impl TryFrom<String> for EnvName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err("a variable's name is not empty and holds no \"=\"");
        }
        Ok(Self(name))
    }
}

/// A string, or an integer or a boolean that is taken as text. Its error never repeats it, since it may be a secret.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct EnvValue(pub(crate) String);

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

/// The value of `inherit_env`, which is `true`, `false`, or a list of names.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct InheritEnv(pub(crate) Inherit);

impl TryFrom<Value> for InheritEnv {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Boolean(true) => Ok(Self(Inherit::All)),
            Value::Boolean(false) => Ok(Self(Inherit::Only(Vec::new()))),
            list => {
                let names = list.try_into().map_err(|_| "expected true, false or a list of names")?;
                Ok(Self(Inherit::Only(names)))
            }
        }
    }
}

/// The URL of a PostgreSQL database.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Database(pub(crate) String);

impl TryFrom<String> for Database {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
            return Err("expected a URL such as \"postgres://user@host/towline\"");
        }
        match Url::parse(&text) {
            Ok(url) if !has_unescaped_password(&url) => Ok(Self(text)),
            _ => {
                Err("expected a URL such as \"postgres://user:password@host:5432/towline\"; in a password or a name, \
                 percent-encode / as %2F, ? as %3F, # as %23 and @ as %40")
            }
        }
    }
}

/// A password with "/", "?" or "#" can end the host early, and would then be shown in errors as part of the address.
fn has_unescaped_password(url: &Url) -> bool {
    if url.path().contains('@') || url.fragment().is_some() {
        return true;
    }
    for pair in url.query().unwrap_or_default().split('&') {
        let is_credential = pair.starts_with("user=") || pair.starts_with("password=");
        if pair.contains('@') && !is_credential {
            return true;
        }
    }
    false
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HttpUrl(pub(crate) Url);

impl TryFrom<String> for HttpUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(&text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") && url.fragment().is_none() => Ok(Self(url)),
            _ => Err("expected an http or https URL, such as \"http://host:8000\""),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HeaderName(pub(crate) String);

impl TryFrom<String> for HeaderName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name.is_empty() || !is_alphanumeric_or("-_", &name) {
            return Err("a header's name holds letters, digits, \"-\" and \"_\"");
        }
        Ok(Self(name))
    }
}

/// A table of HTTP headers, whose values are any text.
pub(crate) type Headers = BTreeMap<HeaderName, EnvValue>;

pub(crate) fn header_pairs(headers: Headers) -> impl Iterator<Item = (String, String)> {
    headers.into_iter().map(|(name, value)| (name.0, value.0))
}

/// A header's value that can be sent as it is. Its error never repeats it, since it may be a secret.
#[derive(Deserialize)]
#[serde(try_from = "EnvValue")]
pub(crate) struct HeaderValue(pub(crate) http::HeaderValue);

impl TryFrom<EnvValue> for HeaderValue {
    type Error = &'static str;

    fn try_from(EnvValue(text): EnvValue) -> Result<Self, Self::Error> {
        let mut value =
            http::HeaderValue::from_str(text.trim()).map_err(|_| "a header's value is one line of ASCII text")?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

/// The text that goes before the names of a server's tools.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Prefix(pub(crate) String);

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.len() > 32 || !is_alphanumeric_or("-_", &text) {
            return Err("a prefix is up to 32 ASCII letters, digits, \"_\" or \"-\"");
        }
        Ok(Self(text))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Globs(pub(crate) globset::GlobSet);

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut globs = Vec::new();
        for pattern in &patterns {
            globs.push(globset::Glob::new(pattern)?);
        }
        Ok(Self(globset::GlobSet::new(globs)?))
    }
}

/// One path, or a list of them.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(try_from = "Value")]
pub(crate) struct Paths(pub(crate) Vec<PathBuf>);

impl TryFrom<Value> for Paths {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        one_or_more(value).map(Self).ok_or("expected a path, or a list of paths")
    }
}

/// One string, or a list of them.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(try_from = "Value")]
pub(crate) struct Texts(pub(crate) Vec<String>);

impl TryFrom<Value> for Texts {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        one_or_more(value).map(Self).ok_or("expected a string, or a list of strings")
    }
}

fn one_or_more<T: serde::de::DeserializeOwned>(value: Value) -> Option<Vec<T>> {
    let list = if value.is_str() { Value::Array(vec![value]) } else { value };
    list.try_into().ok()
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Network(pub(crate) ipnet::IpNet);

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if let Ok(range) = text.parse() {
            return Ok(Self(range));
        }
        let address: IpAddr = text.parse().map_err(|_| "expected an IP address, or a range such as \"10.0.0.0/8\"")?;
        Ok(Self(address.into()))
    }
}

/// A host's name in lower case, without its port.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Host(pub(crate) String);

impl TryFrom<String> for Host {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Origin::try_from(format!("http://{text}")) {
            Ok(origin) if !text.contains(['/', '*']) => Ok(Self(origin.host)),
            _ => Err("expected a host's name alone, such as \"box.example.net\""),
        }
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
        const EXPECTED: &str =
            "expected a scheme and a host with no path or wildcard, such as \"https://box.example.net\"";
        let url = Url::parse(&text).map_err(|_| EXPECTED)?;
        let has_path = !matches!(url.path(), "" | "/");
        if has_path || url.query().is_some() || !url.username().is_empty() || text.contains('*') {
            return Err(EXPECTED);
        }
        let host = url.host_str().ok_or(EXPECTED)?.to_owned();
        let origin = match url.port() {
            Some(port) => format!("{}://{host}:{port}", url.scheme()),
            None => format!("{}://{host}", url.scheme()),
        };
        Ok(Self { origin, host })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.origin)
    }
}

/// An address to listen on.
#[derive(Debug, Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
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
        let address = match text.strip_prefix("localhost:") {
            Some(port) => format!("127.0.0.1:{port}").parse(),
            None => text.parse(),
        };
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
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    /// The log is text on a terminal, and JSON anywhere else.
    #[default]
    Auto,
    Text,
    Json,
}
