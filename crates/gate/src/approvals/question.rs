//! An agent's questions to a person, and the answers that a decision gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use towline_base::Error;
use utoipa::ToSchema;

use super::{Choice, Decision};

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// The answers by their questions' ids. Each text is the id of an option, or else the person's own words.
pub type Answers = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = AgentQuestion)]
pub struct Question {
    /// Its number, from `1`.
    pub id: String,
    pub text: String,
    pub options: Vec<Choice>,
    /// Several of its options may be picked.
    pub multiple: bool,
    /// What may be typed as its answer. With none, it takes only its options.
    pub input: Option<Input>,
    pub required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = QuestionInput)]
pub enum Input {
    Text,
    Number,
    Integer,
}

impl Question {
    pub fn offers(&self, option: &str) -> bool {
        self.options.iter().any(|choice| choice.id == option)
    }

    /// Returns the options that `answers` pick for it, and what they say in the person's own words.
    pub fn answer_in<'a>(&self, answers: &'a Answers) -> (Vec<&'a str>, String) {
        let given = answers.get(&self.id).into_iter().flatten().map(String::as_str);
        let (picked, words): (Vec<_>, Vec<_>) = given.partition(|text| self.offers(text));
        (picked, words.join("\n"))
    }

    /// The error follows the question's name.
    fn check(&self, answers: &Answers) -> Result<(), String> {
        let (picked, words) = self.answer_in(answers);
        if picked.len() > 1 && !self.multiple {
            return Err("takes only one of its options".into());
        }
        if words.is_empty() {
            return if self.required && picked.is_empty() { Err("needs an answer".into()) } else { Ok(()) };
        }
        match self.input {
            None => Err(format!("takes only one of these options: {}", option_ids([self]))),
            Some(Input::Number) if !words.parse().is_ok_and(f64::is_finite) => Err("takes a number".into()),
            Some(Input::Integer) if words.parse::<i64>().is_err() => Err("takes a whole number".into()),
            Some(_) => Ok(()),
        }
    }
}

fn option_ids<'a>(questions: impl IntoIterator<Item = &'a Question>) -> String {
    let options = questions.into_iter().flat_map(|question| &question.options);
    let quoted: Vec<_> = options.map(|option| format!("\"{:.100}\"", option.id)).collect();
    quoted.join(", ")
}

/// Returns the first of `questions` that has this option.
pub fn question_offering<'a>(questions: &'a [Question], option: &str) -> Result<&'a Question, Error> {
    questions.iter().find(|question| question.offers(option)).ok_or_else(|| {
        let offered = option_ids(questions);
        let advice = if offered.is_empty() { "there are none".into() } else { format!("choose from {offered}") };
        Error::Invalid(format!("\"{option:.100}\" is not one of the options; {advice}"))
    })
}

/// Returns all that an approving `decision` answers. Its `choice` goes to the question that offers that, and its `notes` to
/// the first that takes text.
pub(super) fn answers_of(questions: &[Question], decision: &Decision) -> Result<Answers, Error> {
    let mut given = Vec::new();
    let mut bytes = 0;
    for (id, texts) in &decision.answers {
        let Some(question) = questions.iter().find(|question| question.id == *id) else {
            let count = questions.len();
            return Err(Error::Invalid(format!("there is no question \"{id:.40}\"; the agent has asked {count}")));
        };
        bytes += texts.iter().map(|text| text.len() + 1).sum::<usize>();
        if bytes > MAX_ANSWER_BYTES {
            return Err(Error::Invalid("answers hold at most 64 KiB".into()));
        }
        given.extend(texts.iter().map(|text| (question, text)));
    }
    if let Some(choice) = &decision.choice {
        given.push((question_offering(questions, choice)?, choice));
    }
    let takes_text = questions.iter().find(|question| question.input == Some(Input::Text));
    if let Some(notes) = &decision.notes
        && let Some(question) = takes_text.or(questions.first())
    {
        given.push((question, notes));
    }

    let mut answers = Answers::new();
    for (question, text) in given {
        let text = if question.offers(text) { text } else { text.trim() };
        if text.is_empty() && !question.offers(text) {
            continue;
        }
        let answer = answers.entry(question.id.clone()).or_default();
        if !answer.iter().any(|earlier| earlier == text) {
            answer.push(text.into());
        }
    }
    if answers.is_empty() && !questions.is_empty() {
        return Err(Error::Invalid("give an answer as notes, as a choice or in answers; or reject to decline".into()));
    }
    for question in questions {
        let Question { id, text, .. } = question;
        question.check(&answers).map_err(|problem| Error::Invalid(format!("question {id} ({text:.100}) {problem}")))?;
    }
    Ok(answers)
}
