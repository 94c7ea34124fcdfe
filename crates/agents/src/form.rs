//! The form of an `elicitation/create` as questions for a person, and their answers as its content. No I/O.

use serde_json::{Map, Value};
use towline_gate::{Answers, Choice, Question, QuestionInput};
use towline_wire::{Object, json};

const MAX_BYTES: usize = 256 << 10;
const MAX_FIELDS: usize = 50;

pub(crate) struct Form {
    pub(crate) message: String,
    fields: Vec<Field>,
}

/// One question, with the members of the content that take its answer.
struct Field {
    question: Question,
    name: String,
    is_boolean: bool,
    /// Claude Code and Codex follow a list of options with a field for the person's own words.
    words_name: Option<String>,
}

impl Form {
    /// The error says why no person can be asked.
    pub(crate) fn read(params: &Object) -> Result<Self, String> {
        if params.string("mode").is_some_and(|mode| mode != "form") {
            return Err("Towline shows only forms".into());
        }
        let schema = params.child("requestedSchema");
        let properties = schema.child("properties");
        if params.text().len() > MAX_BYTES || properties.iter().count() > MAX_FIELDS {
            return Err(format!("a form has at most {MAX_FIELDS} fields and 256 KiB"));
        }
        let required: Vec<_> = schema.elements("required").into_iter().filter_map(json::string).collect();
        let mut fields: Vec<Field> = Vec::new();
        for (name, raw) in properties.iter() {
            let property = Object::or_empty(raw);
            if property.child("_meta").child("codex").is_true("isSecret") {
                return Err("Towline asks for no secrets, since it keeps and shows each answer".into());
            }
            if let Some(field) = fields.last_mut()
                && field.is_completed_by(&name, &property)
            {
                field.question.input = Some(QuestionInput::Text);
                field.words_name = Some(name.into());
                continue;
            }
            fields.push(Field::read(fields.len() + 1, &name, &property, required.contains(&name))?);
        }
        Ok(Self { message: params.string("message").unwrap_or_default().into(), fields })
    }

    pub(crate) fn questions(&self) -> Vec<Question> {
        self.fields.iter().map(|field| field.question.clone()).collect()
    }

    /// `answers` have been checked against its questions.
    pub(crate) fn content(&self, answers: &Answers) -> Value {
        let mut content = Map::new();
        for field in &self.fields {
            let (picked, words) = field.question.answer_in(answers);
            if let Some(first) = picked.first() {
                let value = if field.question.multiple {
                    Value::from(picked.as_slice())
                } else if field.is_boolean {
                    Value::from(*first == "yes")
                } else {
                    Value::from(*first)
                };
                content.insert(field.name.clone(), value);
            }
            if !words.is_empty() {
                let value = match (field.question.input, words.parse::<i64>(), words.parse::<f64>()) {
                    (Some(QuestionInput::Integer | QuestionInput::Number), Ok(integer), _) => integer.into(),
                    (Some(QuestionInput::Number), _, Ok(number)) => number.into(),
                    _ => words.into(),
                };
                content.insert(field.words_name.as_ref().unwrap_or(&field.name).clone(), value);
            }
        }
        content.into()
    }
}

impl Field {
    fn read(number: usize, name: &str, property: &Object, required: bool) -> Result<Self, String> {
        let kind = property.string("type").unwrap_or_default();
        let options = match &*kind {
            "array" => options(&property.child("items")),
            "boolean" => {
                vec![Choice { id: "yes".into(), label: "Yes".into() }, Choice { id: "no".into(), label: "No".into() }]
            }
            _ => options(property),
        };
        let input = match &*kind {
            _ if !options.is_empty() => None,
            "string" => Some(QuestionInput::Text),
            "number" => Some(QuestionInput::Number),
            "integer" => Some(QuestionInput::Integer),
            _ => return Err(format!("Towline can't show the field \"{name:.100}\" of the type \"{kind:.40}\"")),
        };
        let text = caption(property).unwrap_or_else(|| name.into());
        let question = Question { id: number.to_string(), text, options, multiple: kind == "array", input, required };
        Ok(Self { question, name: name.into(), is_boolean: kind == "boolean", words_name: None })
    }

    fn is_completed_by(&self, name: &str, property: &Object) -> bool {
        let is_claude_s = name.strip_suffix("_custom") == Some(&self.name);
        let is_codex_s = property.child("_meta").child("codex").string("questionId").as_deref() == Some(&self.name);
        let is_text = property.string("type").as_deref() == Some("string") && options(property).is_empty();
        self.question.input.is_none() && is_text && (is_claude_s || is_codex_s)
    }
}

/// Returns the title and the description of a field or an option, in one text.
fn caption(schema: &Object) -> Option<String> {
    match (schema.string("title"), schema.string("description")) {
        (Some(title), Some(description)) => Some(format!("{title} — {description}")),
        (title, description) => title.or(description).map(String::from),
    }
}

fn options(schema: &Object) -> Vec<Choice> {
    let mut options = Vec::new();
    for value in schema.elements("enum").into_iter().filter_map(json::string) {
        options.push(Choice { id: value.to_string(), label: value.into() });
    }
    for option in schema.elements("oneOf").into_iter().chain(schema.elements("anyOf")).map(Object::or_empty) {
        if let Some(value) = option.string("const") {
            options.push(Choice { label: caption(&option).unwrap_or_else(|| value.to_string()), id: value.into() });
        }
    }
    options
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const PARAMS: &str = r#"{"mode":"form","message":"Hm?","requestedSchema":{"required":["size"],"properties":{
        "size":{"type":"integer"},"sure":{"type":"boolean"},
        "db":{"type":"string","oneOf":[{"const":"a","title":"A"}]},"db_custom":{"type":"string"},
        "tags":{"type":"array","items":{"enum":["x","y"]}},"why":{"type":"string","_meta":{"codex":{"questionId":"tags"}}}}}}"#;

    #[test]
    fn each_answer_goes_to_its_field_in_that_field_s_type() {
        let form = Form::read(&Object::or_empty(PARAMS)).unwrap();
        let answers = json!({"1": ["7"], "2": ["no"], "3": ["neither"], "4": ["x", "and z", "y"]});
        assert_eq!(
            form.content(&serde_json::from_value(answers).unwrap()),
            json!({"size": 7, "sure": false, "db_custom": "neither", "tags": ["x", "y"], "why": "and z"})
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_form_is_refused_or_has_only_questions_that_can_be_answered(at: prop::sample::Index, byte in 32..127_u8) {
            let mut params = PARAMS.as_bytes().to_vec();
            params[at.index(PARAMS.len())] = byte;
            if let Ok(form) = Form::read(&Object::or_empty(str::from_utf8(&params).unwrap())) {
                prop_assert!(form.questions().iter().all(|question| question.input.is_some() || !question.options.is_empty()));
            }
        }
    }
}
