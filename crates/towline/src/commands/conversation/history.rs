//! Prints what has been said: in a queue over all its runs, or in one run.

use std::time::Duration;

use jiff::Timestamp;
use towline_agents::view::{HistoryItem, Prompt, Steps, history};
use towline_agents::{Delivery, Message, MessageState, TranscriptEntry, TranscriptRequest};
use towline_base::{MessageId, RunId};

use super::QUIET;
use super::follow::is_hidden;
use super::printer::{Detail, Printer};
use crate::client::Client;
use crate::output;

/// How long the daemon is asked to wait for more, when all that there is has been printed.
const LONG_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct History<'a> {
    client: &'a Client,
    printer: Printer,
}

/// The turn that a run's transcript has come to.
#[derive(Default)]
struct RunTurn {
    steps: Steps,
    /// These are unknown if the message has been removed, or the agent did not take it.
    message: Option<Message>,
    delivery: Option<Delivery>,
    has_printed_end: bool,
}

impl<'a> History<'a> {
    pub(crate) fn new(client: &'a Client, detail: Detail) -> Self {
        Self { client, printer: Printer::new(detail) }
    }

    /// Prints the turns of a queue's `messages`, which are newest first. With a run to `follow`, it goes on until that
    /// run ends.
    pub(crate) async fn print_queue(&mut self, messages: &[Message], follow: Option<&RunId>) -> anyhow::Result<()> {
        let mut items = history(messages);
        let Some(run) = follow else {
            for item in &items {
                self.print_item(item).await?;
            }
            return self.print_waiting(messages);
        };
        let is_in_run = |item: &HistoryItem| item.own_turn().is_some_and(|delivery| delivery.run_id == *run);
        let last = items.iter().rposition(is_in_run).map(|index| items.remove(index));
        for item in &items {
            self.print_item(item).await?;
        }
        self.print_run_from(run, last.and_then(|item| item.delivery), true).await
    }

    /// Prints the turns of one run, and with `follow` goes on until it ends.
    pub(crate) async fn print_run(&mut self, run: &RunId, follow: bool) -> anyhow::Result<()> {
        self.print_run_from(run, None, follow).await
    }

    async fn print_item(&mut self, item: &HistoryItem<'_>) -> anyhow::Result<()> {
        if item.is_only_a_step() {
            return Ok(());
        }
        let mut steps = Steps::of(&item.message.id);
        let mut missing_log = None;
        if let Some(delivery) = item.own_turn() {
            match self.read_turn(delivery, &mut steps).await {
                Ok(()) => {}
                Err(error) if is_hidden(&error) => missing_log = Some(error),
                Err(error) => return Err(error),
            }
        }
        let mut prompt = Prompt::of(item.message);
        if let Some(sent) = &steps.prompt {
            prompt.text.clone_from(&sent.text);
        }
        self.printer.prompt(&heading(item), &prompt)?;
        self.printer.finish(&steps)?;
        if let Some(error) = missing_log {
            self.printer.remark(&format!("[no transcript] {error}"))?;
            self.printer.reply(item.stored_reply())?;
        }
        if item.is_over() { self.printer.remark(&ending(item)) } else { self.printer.remark("[under way]") }
    }

    async fn read_turn(&self, delivery: &Delivery, steps: &mut Steps) -> anyhow::Result<()> {
        let mut next = Some(delivery.cursor.clone());
        while let Some(cursor) = next.filter(|_| !steps.is_closed) {
            let request = TranscriptRequest { cursor: Some(&cursor), by_turn: true, ..TranscriptRequest::default() };
            let page = self.client.transcript(&delivery.run_id, request).await?;
            next = page.next.clone();
            steps.add_page(page);
        }
        if delivery.reason.is_some() {
            steps.note_death();
        }
        Ok(())
    }

    fn print_waiting(&mut self, newest_first: &[Message]) -> anyhow::Result<()> {
        for message @ Message { id, state, caller, created_at, .. } in newest_first.iter().rev() {
            if matches!(state, MessageState::Held | MessageState::Queued) {
                let heading = format!("{}  {caller}  message {id}", output::timestamp(*created_at));
                self.printer.prompt(&heading, &Prompt::of(message))?;
                self.printer.remark(&format!("[{}]", state.as_str()))?;
            }
        }
        Ok(())
    }

    /// Starts with the turn of the delivery `first`, or at the start of the run.
    async fn print_run_from(&mut self, run: &RunId, first: Option<Delivery>, follow: bool) -> anyhow::Result<()> {
        let mut cursor = first.as_ref().map(|delivery| delivery.cursor.clone());
        // A message may have had several turns in this run, and the next is the first from this time on.
        let mut since = first.as_ref().map_or(Timestamp::MIN, |delivery| delivery.delivered_at);
        // What comes before that delivery's prompt has been printed with the turn before.
        let mut turn = if first.is_some() { None } else { Some(RunTurn::default()) };
        let mut patience = Duration::ZERO;
        loop {
            let request = TranscriptRequest { cursor: cursor.as_deref(), patience, by_turn: false };
            let page = self.client.transcript(run, request).await?;
            let is_quiet = page.items.is_empty() && page.next.is_none();
            for entry in page.items {
                if let TranscriptEntry::Prompt { message_id, text, attachments } = &entry {
                    if let Some(mut ended) = turn.take() {
                        ended.steps.add(entry.clone());
                        self.finish_turn(ended).await?;
                    }
                    let prompt = Prompt { text: text.clone(), attachments: attachments.clone() };
                    turn = Some(self.begin_turn(run, message_id, &prompt, &mut since).await?);
                }
                if let Some(turn) = &mut turn {
                    turn.steps.add(entry);
                }
            }
            if page.ended || (page.next.is_none() && !follow) {
                let Some(mut last) = turn else { return Ok(()) };
                if page.ended {
                    last.steps.end_run();
                }
                return self.finish_turn(last).await;
            }

            cursor = Some(page.cursor);
            patience = if is_quiet { LONG_WAIT } else { QUIET };
            if let Some(turn) = turn.as_mut().filter(|_| follow && page.next.is_none()) {
                if is_quiet && turn.steps.end.is_some() {
                    self.print_end(turn).await?;
                }
                self.printer.print(&turn.steps, is_quiet)?;
            }
        }
    }

    async fn begin_turn(
        &mut self,
        run: &RunId,
        message_id: &MessageId,
        prompt: &Prompt,
        since: &mut Timestamp,
    ) -> anyhow::Result<RunTurn> {
        let message = self.find_message(message_id).await?;
        let is_next = |item: &HistoryItem| item.at() >= *since && item.own_turn().is_some_and(|it| it.run_id == *run);
        let item = history(&message).into_iter().find(is_next);
        let heading = item.as_ref().map_or_else(|| format!("message {message_id}"), heading);
        self.printer.prompt(&heading, prompt)?;
        let delivery = item.and_then(|item| item.delivery);
        if let Some(delivery) = &delivery {
            *since = delivery.delivered_at + Duration::from_nanos(1);
        }
        Ok(RunTurn { steps: Steps::of(message_id), message, delivery, has_printed_end: false })
    }

    async fn finish_turn(&mut self, mut turn: RunTurn) -> anyhow::Result<()> {
        self.print_end(&mut turn).await?;
        self.printer.finish(&turn.steps)
    }

    /// Prints the turn's steps and then how it ended, if it has ended.
    async fn print_end(&mut self, turn: &mut RunTurn) -> anyhow::Result<()> {
        let has_ended = turn.steps.end.is_some() || turn.steps.is_closed;
        if turn.has_printed_end || turn.steps.prompt.is_none() || !has_ended {
            return Ok(());
        }
        turn.has_printed_end = true;
        if let Some(Message { id, state: MessageState::Delivered, .. }) = &turn.message {
            turn.message = Some(self.client.message_after(id, MessageState::Delivered, 3).await?);
        }
        let attempt = turn.delivery.as_ref().map(|delivery| delivery.attempt);
        let is_this = |item: &HistoryItem| item.delivery.as_ref().is_some_and(|it| Some(it.attempt) == attempt);
        let item = history(&turn.message).into_iter().find(|item| is_this(item) && item.is_over());
        if item.as_ref().is_some_and(|item| item.reason().is_some()) {
            turn.steps.note_death();
        }
        self.printer.print(&turn.steps, true)?;

        let end = turn.steps.end.as_ref();
        let error = end.and_then(|end| end.error.as_deref());
        let remark = match item {
            Some(item) if error.is_none() || item.reason().is_some() => ending(&item),
            _ => match error.or(end.and_then(|end| end.stop_reason.as_deref())) {
                Some(why) => format!("[turn ended] {why}"),
                None => "[turn ended] with no answer".to_owned(),
            },
        };
        self.printer.remark(&remark)
    }

    async fn find_message(&self, id: &MessageId) -> anyhow::Result<Option<Message>> {
        match self.client.message_after(id, MessageState::Delivered, 0).await {
            Ok(message) => Ok(Some(message)),
            Err(error) if is_hidden(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn heading(item: &HistoryItem) -> String {
    let Message { id, caller, .. } = item.message;
    let mut heading = format!("{}  {caller}  message {id}", output::timestamp(item.at()));
    if let Some(attempt) = item.attempt() {
        heading += &format!(", attempt {attempt}");
    }
    heading
}

/// Says how a turn that is over has ended.
fn ending(item: &HistoryItem) -> String {
    let state = if item.is_earlier { "retried" } else { item.message.state.as_str() };
    let mut ending = format!("[{state}]");
    if let Some(Delivery { delivered_at, finished_at: Some(finished_at), .. }) = &item.delivery {
        ending += &format!(" after {}", output::span(finished_at.duration_since(*delivered_at).as_secs()));
        if item.reason().is_some() {
            ending.push(':');
        }
    }
    if let Some(reason) = item.reason() {
        ending += &format!(" {reason}");
    }
    ending
}

/// Prints each entry of a run's transcript as a line of JSON, and with `follow` goes on until the run ends.
pub(crate) async fn print_json(client: &Client, run: &RunId, follow: bool) -> anyhow::Result<()> {
    let patience = if follow { LONG_WAIT } else { Duration::ZERO };
    let mut cursor = None;
    loop {
        let request = TranscriptRequest { cursor: cursor.as_deref(), patience, by_turn: false };
        let page = client.transcript(run, request).await?;
        for entry in &page.items {
            output::line(serde_json::json!(entry))?;
        }
        if page.ended || (page.next.is_none() && !follow) {
            return Ok(());
        }
        cursor = Some(page.cursor);
    }
}
