//! Which records a search is for.

use globset::{GlobBuilder, GlobMatcher};
use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};
use serde::de::IntoDeserializer;
use serde::de::value::{Error as WordError, StrDeserializer};
use serde::{Deserialize, Serialize};
use towline_base::{CallerId, Error};
use utoipa::IntoParams;

use crate::index::{Summary, Trigrams};
use crate::record::{Context, Details};
use crate::secrets::json_spelling;
use crate::{Outcome, Verdict};

const MAX_PATTERN: usize = 256;

/// A search as a person writes it. A part that is empty is the same as none.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Query {
    /// Only what ended within this time, such as `12h`, or after this moment, such as `2026-05-01T08:00:00Z`.
    pub since: Option<String>,
    /// Only the actions of the key with this name.
    pub caller: Option<String>,
    /// Only the actions that match this glob, such as `tool:git/*`.
    pub action: Option<String>,
    /// Only records with this outcome or this verdict, such as `failed`, `denied` or `approved`.
    pub outcome: Option<String>,
    /// Only records that contain this text in a name, the rule, the arguments, the error or an id. ASCII letters match in
    /// either case.
    pub text: Option<String>,
}

/// A checked [`Query`]. The default matches every record. An item for missing records matches whatever else is asked
/// for, since any of those might have matched.
#[derive(Clone, Default)]
pub struct Filter {
    /// This is in milliseconds since 1970.
    pub(crate) since: i64,
    caller: Option<String>,
    action: Option<GlobMatcher>,
    ending: Option<Ending>,
    text: Option<Text>,
    /// If this is set, the arguments and errors of all other keys are neither shown nor searched.
    only_contents_of: Option<CallerId>,
}

/// One word, as a verdict and as an outcome. It is at least one of them.
#[derive(Clone)]
struct Ending {
    verdict: Option<Verdict>,
    outcome: Option<Outcome>,
}

#[derive(Clone)]
struct Text {
    /// The text as it is, and as it stands in the JSON of arguments.
    spellings: [String; 2],
    pattern: Regex,
}

fn given(part: Option<&String>) -> Option<&str> {
    part.map(String::as_str).filter(|part| !part.is_empty())
}

fn check_length(name: &str, pattern: &str) -> Result<(), Error> {
    if pattern.len() > MAX_PATTERN {
        return Err(Error::Invalid(format!("the {name} to look for may have at most {MAX_PATTERN} bytes")));
    }
    Ok(())
}

fn parse_since(since: &str) -> Result<i64, Error> {
    if let Ok(moment) = since.parse::<Timestamp>() {
        return Ok(moment.as_millisecond());
    }
    let Ok(span) = humantime::parse_duration(since) else {
        return Err(Error::Invalid(format!(
            "\"{since:.50}\" is not a time; give one such as 30m, 12h, 7d or 2026-05-01T08:00:00Z"
        )));
    };
    Ok(crate::now().saturating_sub(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
}

fn parse_action(glob: &str) -> Result<GlobMatcher, Error> {
    check_length("action", glob)?;
    match GlobBuilder::new(glob).backslash_escape(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Error::Invalid(format!("{error}; give an action such as tool:git/* or run:*"))),
    }
}

impl Ending {
    fn parse(word: &str) -> Result<Self, Error> {
        // The metrics call a failure an error.
        let word = if word == "error" { "failed" } else { word };
        let name: StrDeserializer<WordError> = word.into_deserializer();
        let ending = Self { verdict: Verdict::deserialize(name).ok(), outcome: Outcome::deserialize(name).ok() };
        if ending.verdict.is_none() && ending.outcome.is_none() {
            let words = Query::OUTCOMES.join(", ");
            return Err(Error::Invalid(format!("\"{word:.50}\" is no outcome or verdict; give one of {words}")));
        }
        Ok(ending)
    }

    fn matches(&self, verdict: Verdict, outcome: Outcome) -> bool {
        self.verdict == Some(verdict) || self.outcome == Some(outcome)
    }
}

impl Text {
    fn parse(text: &str) -> Result<Self, Error> {
        check_length("text", text)?;
        let spellings = [text.to_owned(), json_spelling(text)];
        let either = format!("{}|{}", regex::escape(&spellings[0]), regex::escape(&spellings[1]));
        let pattern = RegexBuilder::new(&either).unicode(false).case_insensitive(true).build();
        Ok(Self { spellings, pattern: pattern.map_err(|error| Error::Invalid(error.to_string()))? })
    }

    fn is_in<'a>(&self, mut texts: impl Iterator<Item = &'a str>) -> bool {
        texts.any(|text| self.pattern.is_match(text.as_bytes()))
    }
}

impl Query {
    /// The words that `outcome` takes.
    pub const OUTCOMES: [&str; 15] = [
        "ok",
        "failed",
        "cancelled",
        "answered",
        "unknown",
        "allowed",
        "granted",
        "approved",
        "modified",
        "denied",
        "rejected",
        "expired",
        "withdrawn",
        "no_opinion",
        "missing",
    ];

    pub fn to_filter(&self) -> Result<Filter, Error> {
        Ok(Filter {
            since: given(self.since.as_ref()).map(parse_since).transpose()?.unwrap_or_default(),
            caller: given(self.caller.as_ref()).map(String::from),
            action: given(self.action.as_ref()).map(parse_action).transpose()?,
            ending: given(self.outcome.as_ref()).map(Ending::parse).transpose()?,
            text: given(self.text.as_ref()).map(Text::parse).transpose()?,
            only_contents_of: None,
        })
    }
}

/// How far a context alone decides whether its records match.
#[derive(Clone, Copy)]
pub(crate) enum Match {
    None,
    All,
    /// A record matches if the text is in its own details.
    ByText,
}

impl Filter {
    /// Hides the arguments and errors of every key but this one.
    pub fn hiding_others_than(self, caller: CallerId) -> Self {
        Self { only_contents_of: Some(caller), ..self }
    }

    pub(crate) fn shows_contents(&self, context: &Context<&str>) -> bool {
        let is_gap = context.outcome == Outcome::Missing;
        is_gap || self.only_contents_of.as_ref().is_none_or(|id| id.as_str() == context.caller_id)
    }

    /// The trigrams cover hidden texts too, so how far a search gets with them would tell of those.
    pub(crate) fn uses_trigrams(&self) -> bool {
        self.text.is_some() && self.only_contents_of.is_none()
    }

    /// Returns false if no record of a batch with this index can match.
    pub(crate) fn may_match(&self, summary: &Summary, trigrams: &[u8]) -> bool {
        if has_gap(summary) {
            return true;
        }
        if let (Some(caller), Some(callers)) = (&self.caller, &summary.callers)
            && !callers.contains(&caller.as_str())
        {
            return false;
        }
        if let Some(ending) = &self.ending
            && !summary.endings.iter().any(|&(verdict, outcome)| ending.matches(verdict, outcome))
        {
            return false;
        }
        if let Some(text) = &self.text
            && !text.spellings.iter().any(|spelling| Trigrams::may_contain(trigrams, spelling))
        {
            return false;
        }
        match (&self.action, &summary.actions) {
            (Some(glob), Some(actions)) => actions.iter().any(|action| glob.is_match(action)),
            _ => true,
        }
    }

    pub(crate) fn match_context(&self, context: &Context<&str>) -> Match {
        if context.outcome == Outcome::Missing {
            return Match::All;
        }
        let matches = self.caller.as_ref().is_none_or(|caller| caller == context.caller)
            && self.ending.as_ref().is_none_or(|ending| ending.matches(context.verdict, context.outcome))
            && self.action.as_ref().is_none_or(|glob| glob.is_match(context.action));
        match &self.text {
            _ if !matches => Match::None,
            Some(text) if !text.is_in(context.texts()) => Match::ByText,
            _ => Match::All,
        }
    }

    pub(crate) fn matches_details(&self, context: &Context<&str>, details: &Details<&str>) -> bool {
        let Some(text) = &self.text else { return true };
        text.is_in(details.ids()) || (self.shows_contents(context) && text.is_in(details.contents()))
    }
}

fn has_gap(summary: &Summary) -> bool {
    summary.endings.iter().any(|(_, outcome)| *outcome == Outcome::Missing)
}
