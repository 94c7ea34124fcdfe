//! `towline agent messages`, `retry` and `discard`.

use reqwest::Method;
use towline_agents::Message;
use towline_base::Page;

use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// List only the messages to this agent
    agent: Option<String>,
    /// List only the messages in this state; "dead" gives the dead-letter list
    #[arg(long, value_parser = ["held", "queued", "delivered", "done", "dead", "discarded"])]
    state: Option<String>,
    /// How many of the newest messages to show
    #[arg(long, default_value = "20")]
    limit: usize,
}

#[derive(clap::Args)]
pub(crate) struct MessageArg {
    /// The message's id, or a prefix that no other has
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

#[derive(clap::Args)]
pub(crate) struct RetryArgs {
    #[command(flatten)]
    message: MessageArg,
    /// Send it on to this agent, as a new message, and discard the old one
    ///
    /// Use this when its own agent has been renamed or removed. Then it also takes a message that is still queued.
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
}

pub(super) async fn list(client: &Client, args: ListArgs) -> anyhow::Result<()> {
    let request = client
        .api(Method::GET, &["messages"])?
        .query(&[("agent", args.agent), ("state", args.state)])
        .query(&[("limit", args.limit)]);
    let messages: Page<Message> = client.fetch(request).await?;
    let heading = ["ID", "STATE", "AGENT", "FROM", "AGE", "TEXT", "REPLY OR REASON"];
    client.show_table(heading, messages.items.into_iter().map(row))
}

fn row(message: Message) -> [String; 7] {
    let outcome = message.reason.or(message.reply);
    [
        message.id.to_string(),
        message.state.as_str().to_owned(),
        message.agent,
        message.caller,
        output::age(message.created_at),
        output::brief(&message.text, 40),
        output::or_dash(outcome.map(|text| output::brief(&text, 70))),
    ]
}

pub(super) async fn retry(client: &Client, RetryArgs { message, to }: RetryArgs) -> anyhow::Result<()> {
    let Some(to) = to else { return change(client, Method::POST, &["messages", &message.id, "retry"]).await };
    let request = client.api(Method::POST, &["messages", &message.id, "forward"])?.json(&serde_json::json!({"to": to}));
    let Message { id, agent, state, .. } = client.fetch(request).await?;
    client.say(format_args!("It is now the message {id} to {agent}, and is {}.", state.as_str()))
}

pub(super) async fn discard(client: &Client, message: MessageArg) -> anyhow::Result<()> {
    change(client, Method::DELETE, &["messages", &message.id]).await
}

async fn change(client: &Client, method: Method, path: &[&str]) -> anyhow::Result<()> {
    let message: Message = client.fetch(client.api(method, path)?).await?;
    client.say(format_args!("The message {} is {}.", message.id, message.state.as_str()))
}
