//! The part of the migration to format 10 that edits JSON: approvals' results move into their own table, and the values
//! of held runs' variables out of what every reader sees. It takes one row at a time, since each may hold megabytes.

use sqlx::AnyConnection;
use towline_wire::{Object, json};

use crate::Result;

pub(crate) async fn run(db: &mut AnyConnection) -> Result<()> {
    let now = jiff::Timestamp::now().as_millisecond();
    sqlx::query("UPDATE approvals SET closed_at = $1 WHERE due_at IS NULL").bind(now).execute(&mut *db).await?;
    rewrite_approvals(db).await?;
    rewrite_events(db).await
}

async fn rewrite_approvals(db: &mut AnyConnection) -> Result<()> {
    let next = r#"SELECT seq, id, body, private FROM approvals
        WHERE seq > $1 AND (private NOT LIKE '%"result":null%' OR body LIKE '%"action":"run:%') ORDER BY seq LIMIT 1"#;
    let mut after = 0_i64;
    while let Some(row) = sqlx::query_as(next).bind(after).fetch_optional(&mut *db).await? {
        let (seq, id, body, private): (i64, String, String, String) = row;
        after = seq;
        let approval = Object::or_empty(&body);
        let private = Object::or_empty(&private);
        if let Some(result) = private.string("result") {
            let insert = sqlx::query("INSERT INTO approval_results VALUES ($1, $2)");
            insert.bind(&id).bind(&*result).execute(&mut *db).await?;
        }

        let masked = masked(&approval);
        let mut edit = private.edit().remove("result");
        if masked.is_some() && is_live(&approval) {
            let arguments = approval.get("arguments").unwrap_or("null");
            let final_arguments = approval.get("final_arguments").unwrap_or("null");
            let whole = [("arguments", arguments), ("final_arguments", final_arguments)];
            edit = edit.set("unmasked", json::object(whole));
        }
        let update = sqlx::query("UPDATE approvals SET body = $1, private = $2 WHERE id = $3");
        update.bind(masked.as_deref().unwrap_or(&body)).bind(edit.finish()).bind(&id).execute(&mut *db).await?;
    }
    Ok(())
}

async fn rewrite_events(db: &mut AnyConnection) -> Result<()> {
    let next = r#"SELECT seq, data FROM events
        WHERE seq > $1 AND kind = 'approval-update' AND data LIKE '%"action":"run:%' ORDER BY seq LIMIT 1"#;
    let mut after = 0_i64;
    while let Some((seq, data)) = sqlx::query_as::<_, (i64, String)>(next).bind(after).fetch_optional(&mut *db).await? {
        after = seq;
        if let Some(masked) = masked(&Object::or_empty(&data)) {
            sqlx::query("UPDATE events SET data = $1 WHERE seq = $2").bind(masked).bind(seq).execute(&mut *db).await?;
        }
    }
    Ok(())
}

/// Whether the approval's run may yet start.
fn is_live(approval: &Object) -> bool {
    matches!(approval.string("state").as_deref(), Some("pending" | "approved" | "modified"))
        && approval.string("use").as_deref() == Some("unused")
}

/// The approval with `***` for the value of each variable, if it is a run's.
fn masked(approval: &Object) -> Option<String> {
    if !approval.string("action")?.starts_with("run:") {
        return None;
    }
    let mut edit = approval.edit();
    for name in ["arguments", "final_arguments"] {
        if let Some(arguments) = approval.object(name) {
            let env = json::object(arguments.child("env").iter().map(|(variable, _)| (variable, r#""***""#)));
            edit = edit.set(name, arguments.edit().set("env", env).finish());
        }
    }
    Some(edit.finish())
}
