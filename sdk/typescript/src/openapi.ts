// Generated from the daemon's /openapi.json by `npm run generate`. Do not edit.

export interface paths {
    "/.well-known/oauth-protected-resource": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Where to get a token for the whole daemon. With no issuer, the answer is 404. */
        get: operations["resource_metadata"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/.well-known/oauth-protected-resource/mcp": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The same for `/mcp`. */
        get: operations["mcp_metadata"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/.well-known/oauth-protected-resource/mcp/{server}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The same for one server. It does not tell whether that exists. */
        get: operations["server_metadata"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/activity": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * The record of every action that has ended, newest first.
         * @description One request searches only so far, so a page may be short or empty and still have a `next`.
         */
        get: operations["list_activity"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The configured agents. */
        get: operations["list_agents"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One agent. */
        get: operations["get_agent"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/interrupt": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Cancel an agent's turn. Its message becomes a dead letter. */
        post: operations["interrupt_agent"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/pause": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Stop every process of an agent, until it is resumed. */
        post: operations["pause_agent"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/reset": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Have an agent forget its conversation, and begin a new one. This cuts off its turn, and its queued messages stay. */
        post: operations["reset_agent"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Let a paused agent go on. */
        post: operations["resume_agent"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/start": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Start an agent, or try one that has failed again. */
        post: operations["start_agent"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/stop": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End every process of an agent. Its queued messages stay. */
        post: operations["stop_agent"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/agents/{name}/transcript": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The transcript of an agent's latest run. */
        get: operations["agent_transcript"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/approvals": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The approvals, newest first. */
        get: operations["list_approvals"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/approvals/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One approval. */
        get: operations["get_approval"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/approvals/{id}/attachments/{number}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** An attachment of the message or the task that waits for this approval. */
        get: operations["get_attachment"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/approvals/{id}/decision": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Decide. The same decision again is harmless; another is answered 409. */
        post: operations["decide"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/audit": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The audit log, newest first. */
        get: operations["list_audit"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/audit/verify": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Check the whole chain of hashes. */
        get: operations["verify_audit"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Follow changes, as a WebSocket or as server-sent events.
         * @description Each is `{event, cursor, data}`, where `event` is `run-status`, `server-status`, `agent-status`, `task-status`,
         *     `message-update`, `prp-update` or `approval-update`, and `data` is the whole object. `tools-update` has only the name
         *     of its `server`.
         */
        get: operations["follow_events"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/grants": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The grants that hold now. */
        get: operations["list_grants"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/grants/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One grant. */
        get: operations["get_grant"];
        put?: never;
        post?: never;
        /** Take a grant back. */
        delete: operations["revoke_grant"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/hooks/claude": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Ask whether Claude Code may use a tool. It waits up to `approvals.hold` for a person. */
        post: operations["claude_hook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/hooks/codex": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Ask whether Codex may use a tool. It waits up to `approvals.hold` for a person. */
        post: operations["codex_hook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/hooks/gemini": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Ask whether Gemini CLI may use a tool. It waits up to `approvals.hold` for a person. */
        post: operations["gemini_hook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/keys": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The keys that are not revoked. */
        get: operations["list_keys"];
        put?: never;
        /** Create a key. */
        post: operations["create_key"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/keys/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One key. */
        get: operations["get_key"];
        put?: never;
        post?: never;
        /** Revoke a key, and end its sessions. */
        delete: operations["revoke_key"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/keys/{name}/rotate": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Give a key a new token. The old one works for a while more. */
        post: operations["rotate_key"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/logins/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One login. It is kept for 15 minutes. */
        get: operations["get_login"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/logins/{id}/finish": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Finish a login whose browser could not reach the daemon. */
        post: operations["finish_login"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The messages, newest first. A key with the scope `messages` alone sees its own. */
        get: operations["list_messages"];
        put?: never;
        /** Send a message. It starts an agent that is not running. */
        post: operations["send_message"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/messages/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One message. `wait` is for it to be done, dead or discarded. */
        get: operations["get_message"];
        put?: never;
        post?: never;
        /** Discard a message that is held, queued or dead. */
        delete: operations["discard_message"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/messages/{id}/forward": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Send a message on to another agent, and discard it. It must be dead, or queued for an agent that is gone. */
        post: operations["forward_message"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/messages/{id}/retry": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Put a dead message at the end of its agent's queue. */
        post: operations["retry_message"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/nodes": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The daemons that share this one's database. */
        get: operations["list_nodes"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/nodes/{id}/retire": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Give an unreachable node up. Its live runs are lost, and its agents move to this node. */
        post: operations["retire_node"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/notifications": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The newest 1,000 notifications that are not delivered: those being tried, and the dead letters. */
        get: operations["list_notifications"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/notifications/{id}/discard": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Give a notification up. */
        post: operations["discard_notification"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/notifications/{id}/retry": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Try a notification again. */
        post: operations["retry_notification"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/pairings": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Make a one-time link that signs a browser in to the console, under a key of its own. */
        post: operations["create_pairing"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/policy": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Show the rules that are in force. */
        get: operations["show_policy"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/policy/test": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Which rule decides an action, and why. Nothing runs. */
        post: operations["test_policy"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/prps": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The plans in the watched folders, the most urgent first. The scope `prps` reads them too. */
        get: operations["list_prps"];
        put?: never;
        /** Create a plan with the next free number. */
        post: operations["create_prp"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/prps/route": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Route the open signals that have never been routed, as those of a baseline. */
        post: operations["route_prps"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/prps/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One plan. */
        get: operations["get_prp"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/prps/{id}/progress": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Add a progress line. */
        post: operations["add_progress"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/reload": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Read the config again and apply it. One that is not valid changes nothing. */
        post: operations["reload"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The runs, newest first. A key with the scope `run` alone sees its own. */
        get: operations["list_runs"];
        put?: never;
        /** Start a run. */
        post: operations["start_run"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One run. */
        get: operations["get_run"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End every process of a run. */
        post: operations["cancel_run"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/input": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Write to the stdin of a run that was started with `stdin: true`. */
        post: operations["send_input"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/log": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Both streams in the order in which they were written, as lines of JSON. Blank lines keep it alive. */
        get: operations["get_log"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/output": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One stream's exact bytes. If the daemon stops meanwhile, the connection is broken; go on from the offset reached. */
        get: operations["get_output"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/pause": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Stop every process of a run. Its time limits stand still. */
        post: operations["pause_run"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/resume": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Let a paused run go on. */
        post: operations["resume_run"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/runs/{id}/transcript": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The prompts, replies, tool calls and decisions in an agent's run. `wait` is for a page that would be empty. */
        get: operations["run_transcript"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/servers": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The configured MCP servers. */
        get: operations["list_servers"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/servers/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One MCP server. */
        get: operations["get_server"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/servers/{name}/login": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Start to sign in to a remote server. A person then opens the login's `url`. */
        post: operations["begin_login"];
        /** Forget the sign-in to a remote server. */
        delete: operations["logout"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/servers/{name}/reconsider": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Ask again about a server's changed tools that were rejected. */
        post: operations["reconsider_tools"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/status": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The daemon and its parts. */
        get: operations["get_status"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The tasks, newest first. A key with the scope `agents` alone sees its own. */
        get: operations["list_tasks"];
        put?: never;
        /** Start a task, in a new checkout on the node that is asked. */
        post: operations["start_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** One task. `wait` is for it to be ready, failed, stopped, merged or discarded. */
        get: operations["get_task"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/check": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Run the check of a task that is at rest, on its files as they are. */
        post: operations["check_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/diff": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** A unified diff of a task's files against its base, new files included. */
        get: operations["task_diff"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/discard": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Give a task up, and remove its checkout. A ref in its repository keeps its work for as long as runs are kept. */
        post: operations["discard_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/interrupt": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Cancel the turn of a task's agent. The task stops, unless it has more messages. */
        post: operations["interrupt_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/merge": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Merge a task that is ready into its base branch, as one commit. If the base has moved, the check runs again first. */
        post: operations["merge_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Send a message to a task's agent, in mid-turn if the agent can take that. It takes up a task that is at rest. */
        post: operations["message_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/push": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Push the branch of a task that is ready, for a pull request. */
        post: operations["push_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/reset": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Have the agent of a task that is at rest forget its conversation. Its queued messages go to a new one. */
        post: operations["reset_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/review": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The files that a task has changed so far, and the approvals that were asked for it. */
        get: operations["review_task"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/stop": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** End every process of a task. Its files, its conversation and its queued messages stay. */
        post: operations["stop_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tasks/{id}/update": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Bring the base's new commits into a task that is at rest. Conflicts go to its agent. */
        post: operations["update_task"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/v1/tools": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** The servers' tools. Starts the servers that are idle. */
        get: operations["list_tools"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/docs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** This API's reference, as a page. */
        get: operations["docs"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/execute/stream": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** Run a command, as a remote runner does. Closing the connection cancels it. */
        post: operations["execute_stream"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/health": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Whether every part works. */
        get: operations["health"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/livez": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Whether the daemon answers at all. */
        get: operations["livez"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/metrics": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Prometheus metrics, as OpenMetrics to a client that accepts that. */
        get: operations["metrics"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/openapi.json": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** This API's OpenAPI document. */
        get: operations["openapi"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/readyz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Whether the daemon should be sent requests. */
        get: operations["readyz"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/ws": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Call tools by the message types that the config maps to them. */
        get: operations["typed_socket"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/ws/mcp": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /** Run commands over a WebSocket, one at a time. */
        get: operations["executor_socket"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /** @description How the activity record is doing on this node. */
        ActivityHealth: {
            enabled: boolean;
            /** @description Why records can't be written at present. */
            error?: string | null;
            /**
             * Format: uint64
             * @description The records that were dropped since the daemon started, because too many were waiting.
             */
            missing: number;
            /**
             * Format: uint64
             * @description The records that wait to be written.
             */
            waiting: number;
        };
        ActivityItem: {
            /** @description Such as `tool:git/git_status`. */
            action: string;
            /** @description The tool's annotations, if a rule read them. */
            annotations?: Record<string, unknown> | null;
            approval_id?: string | null;
            /**
             * @description With known secrets masked, and with any edit that the approver made. Null if the config leaves arguments out. Those of
             *     another key's action are shown only with the scope `approve` or `admin`.
             */
            arguments?: Record<string, unknown> | null;
            /** @description Whether long strings or lists in the arguments were shortened. */
            arguments_cut: boolean;
            /**
             * Format: date-time
             * @description When the action was asked for.
             */
            at: string;
            /** @description The name of the key that asked. */
            caller: string;
            /** @description The program that used the key, by its own account. */
            client?: string | null;
            /** @description The name of the key that decided its approval. */
            decided_by?: string | null;
            /** @description Why it failed or was refused. Null where its arguments are hidden from the reader. */
            error?: string | null;
            /**
             * Format: uint64
             * @description If this is set, the item is no action. It stands for this many records that could not be written.
             */
            missing?: number | null;
            outcome: components["schemas"]["ActivityOutcome"];
            /** @description The rule that allowed, held or denied it. Null if no rule matched. */
            rule?: string | null;
            run_id?: string | null;
            /** @description The scopes that the key had then. */
            scopes: components["schemas"]["Scope"][];
            /**
             * Format: int64
             * @description Its number. Records are numbered as they are stored, which is when their action has ended.
             */
            seq: number;
            /** @description The task that it was for. */
            task?: string | null;
            /**
             * Format: double
             * @description The time until it ended, including any wait for a person.
             */
            took_ms: number;
            verdict: components["schemas"]["ActivityVerdict"];
            /** @description The folder that the caller worked in. */
            workspace?: string | null;
        };
        /**
         * @description How an action ended. One that was refused has its verdict as its outcome.
         * @enum {string}
         */
        ActivityOutcome: "ok" | "failed" | "cancelled" | "unknown" | "answered" | "denied" | "rejected" | "expired" | "withdrawn" | "missing";
        /**
         * @description What was decided about an action.
         * @enum {string}
         */
        ActivityVerdict: "allowed" | "granted" | "approved" | "modified" | "rejected" | "expired" | "withdrawn" | "denied" | "no_opinion" | "unknown";
        Agent: {
            /**
             * @description The title of its tool call that is under way.
             * @default null
             */
            activity?: string | null;
            /**
             * Format: double
             * @description What all its turns have cost, in US dollars. Null until it reports that.
             * @default null
             */
            cost_usd?: number | null;
            /**
             * Format: double
             * @description Of all processes of its run, measured each second. Null while it has none.
             * @default null
             */
            cpu_seconds?: number | null;
            /**
             * @description Why its state is `error`, with the last 4 KiB of its stderr.
             * @default null
             */
            error?: string | null;
            /**
             * @description Its name.
             * @default
             */
            id: string;
            /**
             * @description The name and version that it gives itself.
             * @default null
             */
            implementation?: string | null;
            /** @default null */
            known?: components["schemas"]["KnownAgent"] | null;
            /**
             * Format: date-time
             * @description When it last sent anything.
             * @default null
             */
            last_activity?: string | null;
            /** @default null */
            last_turn?: components["schemas"]["LastTurn"] | null;
            /**
             * Format: uint64
             * @default null
             */
            memory_bytes?: number | null;
            /**
             * @description The message that it is working on, and the start of its text.
             * @default null
             */
            message_id?: string | null;
            /**
             * @description The mode of its session, if it has modes.
             * @default null
             */
            mode?: string | null;
            /**
             * @description The model of its session, if it says which that is.
             * @default null
             */
            model?: string | null;
            /**
             * @description The node that runs it.
             * @default
             */
            node: string;
            /**
             * Format: uint64
             * @default null
             */
            peak_memory_bytes?: number | null;
            /**
             * Format: uint32
             * @default null
             */
            pid?: number | null;
            /**
             * Format: uint64
             * @description Messages that wait for their turn.
             * @default 0
             */
            queued: number;
            /**
             * Format: date-time
             * @description When it is tried again. Null in the state `error` when it has been given up.
             * @default null
             */
            retry_at?: string | null;
            /** @default null */
            role?: string | null;
            /**
             * @description Its run, or its last one.
             * @default null
             */
            run_id?: string | null;
            /**
             * Format: date-time
             * @description Since when it has sent nothing in the middle of a turn, once that is longer than `silence_warning`.
             * @default null
             */
            silent_since?: string | null;
            /** @default offline */
            state: components["schemas"]["AgentState"];
            /** @default null */
            stderr?: string | null;
            /** @default null */
            task?: string | null;
            /** @default null */
            tokens?: components["schemas"]["Tokens"] | null;
            /**
             * @default {
             *       "done": 0,
             *       "failed": 0,
             *       "longest_seconds": 0,
             *       "total_seconds": 0
             *     }
             */
            turns: components["schemas"]["Turns"];
            /**
             * @description Its node is away, so this is the last that is known of it.
             * @default false
             */
            unreachable: boolean;
            /**
             * @description Why it may act without asking, and that it has forgotten its conversation. Each follows its name.
             * @default []
             */
            warnings: string[];
        };
        AgentDecision: {
            allowed: boolean;
            approval_id?: string | null;
            /** @description In a transcript, the `id` of the request that it answers. */
            request_id?: string | null;
            /** @description The title of the tool call. */
            title: string;
            /** @description Who or what decided, in words. */
            why: string;
            /** @description The request was taken back, as by an interrupt. */
            withdrawn: boolean;
        };
        AgentPlanItem: {
            /** @description `pending`, `in_progress` or `completed`. */
            status: string;
            text: string;
        };
        AgentQuestion: {
            /** @description Its number, from `1`. */
            id: string;
            input?: components["schemas"]["QuestionInput"] | null;
            /** @description Several of its options may be picked. */
            multiple: boolean;
            options: components["schemas"]["Choice"][];
            required: boolean;
            text: string;
        };
        /** @enum {string} */
        AgentState: "offline" | "starting" | "idle" | "working" | "waiting" | "paused" | "error";
        Approval: {
            action: string;
            /** @description What was answered, by the questions' ids: the ids of options, and the person's own words. */
            answers: {
                [key: string]: string[];
            };
            /** @description The values of a run's `env` read `***` without the scope `approve`, in events, and once the approval is over. */
            arguments: Record<string, unknown>;
            /** @description The name of the key that asks. */
            caller: string;
            /** @description The id of the one that was picked. */
            choice?: string | null;
            /** @description If there are any, an approval must pick one, unless it answers a question in words. */
            choices: components["schemas"]["Choice"][];
            /** @description The name that the program which uses the key gives itself, such as an MCP client. Nothing proves it. */
            client?: string | null;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            decided_at?: string | null;
            decided_by?: string | null;
            /** @description A unified diff: of an agent's edit, or of a proposal from the current file where that is configured. */
            diff?: string | null;
            /** @description Why only a person can decide it, where the rules and the grants can't. */
            doubt?: string | null;
            /** @description Why its use failed or was cut off. */
            error?: string | null;
            /**
             * Format: date-time
             * @description Until when it can be decided; after that used; after that, until when its outcome is kept.
             */
            expires_at: string;
            /** @description What it runs with in their place, when it is `modified`. */
            final_arguments?: Record<string, unknown> | null;
            /** @description What a grant that comes with its approval covers, in words. With none, it can be approved only once. */
            grant: string[];
            /** @description The commands and paths for which it was held, each with its rule. There are at most 20. */
            held: components["schemas"]["PartRuling"][];
            id: string;
            /** @description What the person who decided has written for the caller. */
            notes?: string | null;
            /** @description What an agent asks a person, for the action `question:AGENT`. */
            questions: components["schemas"]["AgentQuestion"][];
            rule?: components["schemas"]["RuleRef"] | null;
            /** @description The run that waits for it. */
            run_id?: string | null;
            state: components["schemas"]["ApprovalState"];
            /** @description The task for which it is asked. */
            task?: string | null;
            use: components["schemas"]["Use"];
        };
        /** @enum {string} */
        ApprovalState: "pending" | "approved" | "modified" | "rejected" | "expired" | "withdrawn";
        /** @description A text in UTF-8, or a PNG, JPEG, GIF or WebP image. */
        Attachment: {
            /** @description Its contents, in base64. */
            data: string;
            /** @description An image is known by its contents, so this is needed for nothing but to say what kind of text a text is. */
            media_type?: string | null;
            name: string;
        };
        /** @description An attachment without its contents. */
        AttachmentInfo: {
            media_type: string;
            name: string;
            /**
             * Format: uint64
             * @description In bytes.
             */
            size: number;
        };
        AuditCheck: {
            /**
             * Format: int64
             * @description How many entries are sound, from the first on.
             */
            entries: number;
            /** @description The hash of the last of those. Kept elsewhere, it shows later that none of them was rewritten. */
            hash: string;
            problem?: string | null;
            valid: boolean;
        };
        AuditRecord: {
            action: string;
            actor: string;
            /** Format: date-time */
            at: string;
            detail: Record<string, unknown>;
            hash: string;
            /** Format: int64 */
            seq: number;
            subject: string;
        };
        ChangedFile: {
            /**
             * Format: uint64
             * @description Lines.
             */
            added: number;
            binary: boolean;
            change: components["schemas"]["FileChange"];
            /** @description Set when it is `renamed`. */
            old_path?: string | null;
            path: string;
            /** Format: uint64 */
            removed: number;
            /** @description It looks like a test, or the check names it. So the change may be why the check passes. */
            test: boolean;
        };
        Checklist: {
            /** Format: uint32 */
            done: number;
            /** Format: uint32 */
            total: number;
        };
        /** @description One of several ways to approve a request. */
        Choice: {
            id: string;
            /** @description The agent's own words for it. */
            label: string;
        };
        CreatedKey: components["schemas"]["Key"] & {
            /** @description Shown this once. */
            token: string;
        };
        Decision: {
            /**
             * Format: uint64
             * @description Seconds for which this caller is not asked again about what the approval's `grant` says.
             */
            allow_for?: number | null;
            /** @description The same, until the grant is revoked. */
            always?: boolean;
            /**
             * @description The answers to the approval's `questions`, by their ids: the ids of options, and your own words. For a single
             *     question, `choice` or `notes` will do.
             */
            answers?: {
                [key: string]: string[];
            };
            /** @description The whole arguments to run with, in place of the caller's. */
            arguments?: Record<string, unknown> | null;
            /** @description The id of one of the approval's `choices`, if it has any. */
            choice?: string | null;
            /** @description The caller reads these. */
            notes?: string | null;
            status: components["schemas"]["Verdict"];
        };
        Delivery: {
            /**
             * Format: uint32
             * @description The message's `attempts` at the time.
             */
            attempt: number;
            cursor: string;
            /** Format: date-time */
            delivered_at: string;
            /** Format: date-time */
            finished_at?: string | null;
            /** @description It was sent into another message's turn. */
            joined: boolean;
            /** @description Why its turn failed or was cut off. */
            reason?: string | null;
            /** @description The run that got it, and where its turn starts in that run's transcript. */
            run_id: string;
        };
        /** @enum {string} */
        Effect: "allow" | "ask" | "deny";
        /** @description Towline has seen a task's check pass on this tree. */
        Evidence: {
            /** @description What ran, with any edit that an approver made. */
            command: string;
            /** Format: date-time */
            passed_at: string;
            run_id: string;
            tree: string;
        };
        /** @enum {string} */
        FileChange: "added" | "modified" | "deleted" | "renamed";
        FileLine: {
            comment: string;
            line: number;
            path: string;
        };
        FinishLoginRequest: {
            /** @description The address that the browser ended at. */
            url: string;
        };
        ForwardRequest: {
            /** @description An agent's name. */
            to: string;
        };
        /** @description A caller may take an action without being asked. It never overrides a deny. */
        Grant: {
            action: string;
            /** @description It lasts until it is revoked. */
            always: boolean;
            caller: string;
            /** @description Which requests for its action it covers, in the words of the card that it was made from. */
            covers: string;
            /**
             * Format: date-time
             * @description For a grant that lasts until it is revoked, this is in the year 9999.
             */
            expires_at: string;
            granted_by: string;
            id: string;
            rule?: components["schemas"]["RuleRef"] | null;
        };
        /** @enum {string} */
        Health: "ok" | "degraded";
        HookAnswer: {
            decision: components["schemas"]["HookDecision"];
            reason: string;
            /** @description The input to run with, if the approver changed it. */
            updated_input?: Record<string, unknown> | null;
        };
        /** @enum {string} */
        HookDecision: "allow" | "deny" | "pending" | "none";
        /** @description What an agent gives its hook before it uses a tool. Other members are ignored. */
        HookRequest: {
            cwd?: string | null;
            /** @description The session's project, which is its workspace and to which a grant is bound; by default `cwd`. */
            project?: string | null;
            tool_input: Record<string, unknown>;
            tool_name: string;
        };
        /** @description Up to 1 MiB for a run's stdin. */
        InputRequest: {
            /**
             * @description Any bytes, in place of `data`.
             * @default null
             */
            base64?: string | null;
            /**
             * @description Text.
             * @default null
             */
            data?: string | null;
            /**
             * @description Closes stdin afterwards.
             * @default false
             */
            eof?: boolean;
            /**
             * @description Makes it safe to send again: an input with an id that the run has had is ignored.
             * @default null
             */
            id?: string | null;
        };
        /** @description A key, less its token. */
        Key: components["schemas"]["KeyTerms"] & {
            /** Format: date-time */
            created_at: string;
            /** @description What the browser that holds it said it is, if it is a paired device. */
            device?: string | null;
            id: string;
            name: string;
            /**
             * Format: uint32
             * @description Requests a second, where the key has a lower limit than the daemon's.
             */
            rate?: number | null;
            scopes: components["schemas"]["Scope"][];
        };
        KeyRequest: {
            /**
             * Format: uint32
             * @description How many it may have open.
             */
            connections?: number | null;
            /**
             * Format: uint32
             * @description Seconds until it expires.
             */
            expires_in?: number | null;
            name: string;
            /**
             * Format: uint32
             * @description Requests a second, to hold this key below the daemon's limit.
             */
            rate?: number | null;
            role?: components["schemas"]["Role"] | null;
            /** @description The only runners on which it may start and steer runs. */
            runners?: string[] | null;
            scopes?: components["schemas"]["Scope"][] | null;
            /** @description The only servers that it may call. */
            servers?: string[] | null;
        };
        KeyTerms: components["schemas"]["Reach"] & {
            /**
             * Format: uint32
             * @description How many it may have open, where the key has a lower limit than the daemon's.
             */
            connections?: number | null;
            /** Format: date-time */
            expires_at?: string | null;
            task?: components["schemas"]["TaskSite"] | null;
        };
        /**
         * @description One of the coding agents that Towline can make ask about every tool call.
         * @enum {string}
         */
        KnownAgent: "claude" | "codex" | "gemini" | "opencode";
        LastTurn: {
            /** @description The agent's process ended in mid-turn, and its conversation is kept. */
            crashed: boolean;
            /** @description Why it failed or was cut off. */
            error?: string | null;
            message_id: string;
            /** Format: double */
            seconds: number;
        };
        ListedTool: {
            /** @description The tool as its server describes it. */
            definition: Record<string, unknown>;
            description?: string | null;
            name: string;
            server: string;
        };
        /** @description One line of a run's log. */
        LogLine: {
            base64: string;
            cursor: string;
            /** @description `stdout` or `stderr`. */
            stream: string;
        } | {
            run: components["schemas"]["Run"];
        };
        /** @description An attempt to sign in to a remote server. */
        Login: {
            /** @description Why it has failed, and what to do. */
            error?: string | null;
            id: string;
            server: string;
            state: components["schemas"]["LoginState"];
            /** @description The page on which a person signs in, while the login waits for that. */
            url?: string | null;
            /** @description Why the sign-in won't last, if it won't. */
            warning?: string | null;
        };
        /** @enum {string} */
        LoginState: "pending" | "done" | "failed";
        Message: {
            agent: string;
            /** @description The approval that it needed, if it did. */
            approval_id?: string | null;
            attachments: components["schemas"]["AttachmentInfo"][];
            /**
             * Format: uint32
             * @description How often its delivery has been tried.
             */
            attempts: number;
            /** @description The name of the key that sent it. */
            caller: string;
            /**
             * @description The agent ran out of quota after it had begun with it, in the conversation that this run began. In the same
             *     conversation, it is told to go on.
             */
            continues_in?: string | null;
            /** Format: date-time */
            created_at: string;
            cursor?: string | null;
            /** Format: date-time */
            delivered_at?: string | null;
            /** @description The turns that it had before it was retried: the last 50, oldest first. */
            earlier_deliveries: components["schemas"]["Delivery"][];
            /** Format: date-time */
            finished_at?: string | null;
            id: string;
            /** @description The message whose turn it has joined. */
            joined?: string | null;
            /** @description Its sender has the scope `agents`, so a text such as `/compact` reaches the agent as a command. */
            may_command: boolean;
            /** @description The rejection whose note it is. Such a message is ahead of the rest of its queue. */
            note_of?: string | null;
            /** @description Why it is dead, or why its last delivery failed. */
            reason?: string | null;
            /** @description What the agent wrote in its turn, once that is over: the last 256 KiB. */
            reply?: string | null;
            role?: string | null;
            /** @description The run that got it, and where its turn starts in that run's transcript. */
            run_id?: string | null;
            state: components["schemas"]["MessageState"];
            /** @description It may join a turn that is under way. */
            steer: boolean;
            /** @description Why the agent ended the turn, as it said. */
            stop_reason?: string | null;
            /** @description The task in whose conversation it is. With none, it is in its agent's standing conversation. */
            task?: string | null;
            text: string;
            /** @description Whom it was sent to, and the agent that this stood for. */
            to: string;
        };
        MessageRequest: {
            /** @description Up to 10 texts and images, of 16 MiB together. */
            attachments?: components["schemas"]["Attachment"][];
            /** @description Narrows `all` and `orchestrator` to the agents of this role. */
            role?: string | null;
            /** @description Has it join the turn that is under way, if the agent can take it there. Otherwise it is queued as usual. */
            steer?: boolean;
            text: string;
            /** @description An agent's name, `all`, or `orchestrator` for the least busy. */
            to: string;
        };
        /** @enum {string} */
        MessageState: "held" | "queued" | "delivered" | "done" | "dead" | "discarded";
        NewPrp: {
            /** @description One of `prps.dirs`, or the end of its path; the first by default. */
            dir?: string | null;
            goal?: string;
            title: string;
        };
        Node: {
            id: string;
            /** Format: date-time */
            started_at: string;
            state: components["schemas"]["NodeState"];
            /** @description Where the other nodes reach it. */
            url: string;
        };
        /** @enum {string} */
        NodeState: "up" | "unreachable" | "retired";
        /** @description A notification that has not been delivered. */
        Notification: {
            /** Format: int64 */
            attempts: number;
            /** Format: date-time */
            created_at: string;
            /** @description It has run out of attempts, or its target is no longer configured. */
            dead: boolean;
            error?: string | null;
            id: string;
            payload: Record<string, unknown>;
            /** @description The host of its URL. */
            target?: string | null;
        };
        /** @description One page of a list. */
        Page_ActivityItem: {
            items: {
                /** @description Such as `tool:git/git_status`. */
                action: string;
                /** @description The tool's annotations, if a rule read them. */
                annotations?: Record<string, unknown> | null;
                approval_id?: string | null;
                /**
                 * @description With known secrets masked, and with any edit that the approver made. Null if the config leaves arguments out. Those of
                 *     another key's action are shown only with the scope `approve` or `admin`.
                 */
                arguments?: Record<string, unknown> | null;
                /** @description Whether long strings or lists in the arguments were shortened. */
                arguments_cut: boolean;
                /**
                 * Format: date-time
                 * @description When the action was asked for.
                 */
                at: string;
                /** @description The name of the key that asked. */
                caller: string;
                /** @description The program that used the key, by its own account. */
                client?: string | null;
                /** @description The name of the key that decided its approval. */
                decided_by?: string | null;
                /** @description Why it failed or was refused. Null where its arguments are hidden from the reader. */
                error?: string | null;
                /**
                 * Format: uint64
                 * @description If this is set, the item is no action. It stands for this many records that could not be written.
                 */
                missing?: number | null;
                outcome: components["schemas"]["ActivityOutcome"];
                /** @description The rule that allowed, held or denied it. Null if no rule matched. */
                rule?: string | null;
                run_id?: string | null;
                /** @description The scopes that the key had then. */
                scopes: components["schemas"]["Scope"][];
                /**
                 * Format: int64
                 * @description Its number. Records are numbered as they are stored, which is when their action has ended.
                 */
                seq: number;
                /** @description The task that it was for. */
                task?: string | null;
                /**
                 * Format: double
                 * @description The time until it ended, including any wait for a person.
                 */
                took_ms: number;
                verdict: components["schemas"]["ActivityVerdict"];
                /** @description The folder that the caller worked in. */
                workspace?: string | null;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Agent: {
            items: {
                /**
                 * @description The title of its tool call that is under way.
                 * @default null
                 */
                activity?: string | null;
                /**
                 * Format: double
                 * @description What all its turns have cost, in US dollars. Null until it reports that.
                 * @default null
                 */
                cost_usd?: number | null;
                /**
                 * Format: double
                 * @description Of all processes of its run, measured each second. Null while it has none.
                 * @default null
                 */
                cpu_seconds?: number | null;
                /**
                 * @description Why its state is `error`, with the last 4 KiB of its stderr.
                 * @default null
                 */
                error?: string | null;
                /**
                 * @description Its name.
                 * @default
                 */
                id: string;
                /**
                 * @description The name and version that it gives itself.
                 * @default null
                 */
                implementation?: string | null;
                /** @default null */
                known?: components["schemas"]["KnownAgent"] | null;
                /**
                 * Format: date-time
                 * @description When it last sent anything.
                 * @default null
                 */
                last_activity?: string | null;
                /** @default null */
                last_turn?: components["schemas"]["LastTurn"] | null;
                /**
                 * Format: uint64
                 * @default null
                 */
                memory_bytes?: number | null;
                /**
                 * @description The message that it is working on, and the start of its text.
                 * @default null
                 */
                message_id?: string | null;
                /**
                 * @description The mode of its session, if it has modes.
                 * @default null
                 */
                mode?: string | null;
                /**
                 * @description The model of its session, if it says which that is.
                 * @default null
                 */
                model?: string | null;
                /**
                 * @description The node that runs it.
                 * @default
                 */
                node: string;
                /**
                 * Format: uint64
                 * @default null
                 */
                peak_memory_bytes?: number | null;
                /**
                 * Format: uint32
                 * @default null
                 */
                pid?: number | null;
                /**
                 * Format: uint64
                 * @description Messages that wait for their turn.
                 * @default 0
                 */
                queued: number;
                /**
                 * Format: date-time
                 * @description When it is tried again. Null in the state `error` when it has been given up.
                 * @default null
                 */
                retry_at?: string | null;
                /** @default null */
                role?: string | null;
                /**
                 * @description Its run, or its last one.
                 * @default null
                 */
                run_id?: string | null;
                /**
                 * Format: date-time
                 * @description Since when it has sent nothing in the middle of a turn, once that is longer than `silence_warning`.
                 * @default null
                 */
                silent_since?: string | null;
                /** @default offline */
                state: components["schemas"]["AgentState"];
                /** @default null */
                stderr?: string | null;
                /** @default null */
                task?: string | null;
                /** @default null */
                tokens?: components["schemas"]["Tokens"] | null;
                /**
                 * @default {
                 *       "done": 0,
                 *       "failed": 0,
                 *       "longest_seconds": 0,
                 *       "total_seconds": 0
                 *     }
                 */
                turns: components["schemas"]["Turns"];
                /**
                 * @description Its node is away, so this is the last that is known of it.
                 * @default false
                 */
                unreachable: boolean;
                /**
                 * @description Why it may act without asking, and that it has forgotten its conversation. Each follows its name.
                 * @default []
                 */
                warnings: string[];
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Approval: {
            items: {
                action: string;
                /** @description What was answered, by the questions' ids: the ids of options, and the person's own words. */
                answers: {
                    [key: string]: string[];
                };
                /** @description The values of a run's `env` read `***` without the scope `approve`, in events, and once the approval is over. */
                arguments: Record<string, unknown>;
                /** @description The name of the key that asks. */
                caller: string;
                /** @description The id of the one that was picked. */
                choice?: string | null;
                /** @description If there are any, an approval must pick one, unless it answers a question in words. */
                choices: components["schemas"]["Choice"][];
                /** @description The name that the program which uses the key gives itself, such as an MCP client. Nothing proves it. */
                client?: string | null;
                /** Format: date-time */
                created_at: string;
                /** Format: date-time */
                decided_at?: string | null;
                decided_by?: string | null;
                /** @description A unified diff: of an agent's edit, or of a proposal from the current file where that is configured. */
                diff?: string | null;
                /** @description Why only a person can decide it, where the rules and the grants can't. */
                doubt?: string | null;
                /** @description Why its use failed or was cut off. */
                error?: string | null;
                /**
                 * Format: date-time
                 * @description Until when it can be decided; after that used; after that, until when its outcome is kept.
                 */
                expires_at: string;
                /** @description What it runs with in their place, when it is `modified`. */
                final_arguments?: Record<string, unknown> | null;
                /** @description What a grant that comes with its approval covers, in words. With none, it can be approved only once. */
                grant: string[];
                /** @description The commands and paths for which it was held, each with its rule. There are at most 20. */
                held: components["schemas"]["PartRuling"][];
                id: string;
                /** @description What the person who decided has written for the caller. */
                notes?: string | null;
                /** @description What an agent asks a person, for the action `question:AGENT`. */
                questions: components["schemas"]["AgentQuestion"][];
                rule?: components["schemas"]["RuleRef"] | null;
                /** @description The run that waits for it. */
                run_id?: string | null;
                state: components["schemas"]["ApprovalState"];
                /** @description The task for which it is asked. */
                task?: string | null;
                use: components["schemas"]["Use"];
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_AuditRecord: {
            items: {
                action: string;
                actor: string;
                /** Format: date-time */
                at: string;
                detail: Record<string, unknown>;
                hash: string;
                /** Format: int64 */
                seq: number;
                subject: string;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Grant: {
            items: {
                action: string;
                /** @description It lasts until it is revoked. */
                always: boolean;
                caller: string;
                /** @description Which requests for its action it covers, in the words of the card that it was made from. */
                covers: string;
                /**
                 * Format: date-time
                 * @description For a grant that lasts until it is revoked, this is in the year 9999.
                 */
                expires_at: string;
                granted_by: string;
                id: string;
                rule?: components["schemas"]["RuleRef"] | null;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Key: {
            items: (components["schemas"]["KeyTerms"] & {
                /** Format: date-time */
                created_at: string;
                /** @description What the browser that holds it said it is, if it is a paired device. */
                device?: string | null;
                id: string;
                name: string;
                /**
                 * Format: uint32
                 * @description Requests a second, where the key has a lower limit than the daemon's.
                 */
                rate?: number | null;
                scopes: components["schemas"]["Scope"][];
            })[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Message: {
            items: {
                agent: string;
                /** @description The approval that it needed, if it did. */
                approval_id?: string | null;
                attachments: components["schemas"]["AttachmentInfo"][];
                /**
                 * Format: uint32
                 * @description How often its delivery has been tried.
                 */
                attempts: number;
                /** @description The name of the key that sent it. */
                caller: string;
                /**
                 * @description The agent ran out of quota after it had begun with it, in the conversation that this run began. In the same
                 *     conversation, it is told to go on.
                 */
                continues_in?: string | null;
                /** Format: date-time */
                created_at: string;
                cursor?: string | null;
                /** Format: date-time */
                delivered_at?: string | null;
                /** @description The turns that it had before it was retried: the last 50, oldest first. */
                earlier_deliveries: components["schemas"]["Delivery"][];
                /** Format: date-time */
                finished_at?: string | null;
                id: string;
                /** @description The message whose turn it has joined. */
                joined?: string | null;
                /** @description Its sender has the scope `agents`, so a text such as `/compact` reaches the agent as a command. */
                may_command: boolean;
                /** @description The rejection whose note it is. Such a message is ahead of the rest of its queue. */
                note_of?: string | null;
                /** @description Why it is dead, or why its last delivery failed. */
                reason?: string | null;
                /** @description What the agent wrote in its turn, once that is over: the last 256 KiB. */
                reply?: string | null;
                role?: string | null;
                /** @description The run that got it, and where its turn starts in that run's transcript. */
                run_id?: string | null;
                state: components["schemas"]["MessageState"];
                /** @description It may join a turn that is under way. */
                steer: boolean;
                /** @description Why the agent ended the turn, as it said. */
                stop_reason?: string | null;
                /** @description The task in whose conversation it is. With none, it is in its agent's standing conversation. */
                task?: string | null;
                text: string;
                /** @description Whom it was sent to, and the agent that this stood for. */
                to: string;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Node: {
            items: {
                id: string;
                /** Format: date-time */
                started_at: string;
                state: components["schemas"]["NodeState"];
                /** @description Where the other nodes reach it. */
                url: string;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Notification: {
            items: {
                /** Format: int64 */
                attempts: number;
                /** Format: date-time */
                created_at: string;
                /** @description It has run out of attempts, or its target is no longer configured. */
                dead: boolean;
                error?: string | null;
                id: string;
                payload: Record<string, unknown>;
                /** @description The host of its URL. */
                target?: string | null;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Prp: {
            items: {
                checklist: components["schemas"]["Checklist"];
                files: components["schemas"]["FileLine"][];
                goal: string;
                /** @description The id comes from its title, or else from its file's name. Several plans may have the same. */
                id: string;
                path: string;
                progress: components["schemas"]["ProgressEntry"][];
                sections: components["schemas"]["PrpSection"][];
                signals: components["schemas"]["Signal"][];
                status: components["schemas"]["PrpStatus"];
                /** @description This is empty when it has none, as is the goal. */
                title: string;
                /**
                 * Format: uint32
                 * @description The highest priority among its open signals, or 0.
                 */
                urgency: number;
                warnings: string[];
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Routed: {
            items: {
                path: string;
                signals: string[];
                to: string;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Run: {
            items: {
                /** @description The approval that it needed, if it did. */
                approval_id?: string | null;
                /** @description The name of the key that started it. */
                caller: string;
                command: string;
                /**
                 * Format: double
                 * @description Of all its processes. Null when it was lost or is remote.
                 */
                cpu_seconds?: number | null;
                /** Format: date-time */
                created_at: string;
                /** @description Null on a remote runner. */
                cwd?: string | null;
                /** @description The failure, in words. */
                error?: string | null;
                /**
                 * Format: int32
                 * @description Set when it is `completed`.
                 */
                exit_code?: number | null;
                /** Format: date-time */
                finished_at?: string | null;
                id: string;
                /** @description The node that owns it. */
                node: string;
                /** Format: uint64 */
                peak_memory_bytes?: number | null;
                /**
                 * Format: uint32
                 * @description The command's own.
                 */
                pid?: number | null;
                reason?: components["schemas"]["Reason"] | null;
                runner: string;
                /**
                 * Format: int32
                 * @description The number of the signal that killed the command, if one did.
                 */
                signal?: number | null;
                /**
                 * Format: double
                 * @description Seconds that it may be silent.
                 */
                silence_timeout?: number | null;
                state: components["schemas"]["RunState"];
                stderr: components["schemas"]["StreamSummary"];
                /** @description Whether it was started to take input. */
                stdin: boolean;
                stdout: components["schemas"]["StreamSummary"];
                /** @description The task whose agent, set-up command or check it is. */
                task?: string | null;
                /** @description Whether it is cancelled when the connection that started it closes. */
                tied: boolean;
                /**
                 * Format: double
                 * @description Seconds that it may run.
                 */
                timeout?: number | null;
                /** @description Its node is away, so it may have gone on or ended since. */
                unreachable: boolean;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_ServerStatus: {
            items: {
                /** @description Calls in flight or waiting for a process. */
                calls: number;
                /** @description Why it wants sign-in, or else its last failure. */
                error?: string | null;
                /**
                 * Format: uint64
                 * @description How often it has died or failed to start.
                 */
                failures: number;
                /** @description False from a failure until a process has started again. */
                healthy: boolean;
                /** @description The name and version that it gives itself. */
                implementation?: string | null;
                name: string;
                pids: number[];
                /** @description The MCP revision that it speaks, once it has been started. */
                protocol_version?: string | null;
                /** @description Calls that wait for their turn under its `concurrency`. */
                queued: number;
                /** @description It is reached over HTTP, and so has no pids. */
                remote: boolean;
                /**
                 * Format: uint64
                 * @description Seconds for which calls are still refused, while it keeps failing.
                 */
                retry_after?: number | null;
                /** @description Whether Towline has a sign-in for it. Null for a local server, and for one with an `Authorization` header. */
                signed_in: boolean | null;
                /** @description The best state among its processes. */
                state: components["schemas"]["ServerState"];
                /** @description The last 4 KiB of its stderr, without the values of its `env`. */
                stderr: string;
                /** @description A person has to sign in to it, or it refuses the token in its headers. `error` says which. */
                wants_sign_in: boolean;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        /** @description One page of a list. */
        Page_Task: {
            items: {
                agent: string;
                agent_status?: components["schemas"]["Agent"] | null;
                /**
                 * @description The approval that its start, its set-up command or its check waits for. In the answer to a merge or a push, the one
                 *     that this waits for.
                 */
                approval_id?: string | null;
                /** @description The branch that it started from, and is merged into. */
                base: string;
                /** @description The commit of the base that it has, from its start or from its latest update. Its diff is against this. */
                base_commit: string;
                /** @description A task that started from anything but a local branch can only be pushed. */
                base_is_branch: boolean;
                branch: string;
                /**
                 * Format: double
                 * @description The most that it may cost, in US dollars, and the most tokens that it may use.
                 */
                budget?: number | null;
                /** @description The name of the key that started it. */
                caller: string;
                changes?: components["schemas"]["TaskChanges"] | null;
                check?: string | null;
                /** Format: uint32 */
                check_attempts: number;
                /** @description The latest run of its check, whether or not that passed. */
                check_run_id?: string | null;
                /** @description The commit that merged it. */
                commit?: string | null;
                /**
                 * Format: double
                 * @description Null until its agent reports them.
                 */
                cost_usd?: number | null;
                /** Format: date-time */
                created_at: string;
                /** @description The reason, in words. On a task that is merged or discarded, why its checkout is still there. */
                error?: string | null;
                evidence?: components["schemas"]["Evidence"] | null;
                /**
                 * Format: uint32
                 * @description How often in a row a failure has gone back to its agent, and how often it may.
                 */
                failed_checks: number;
                /** @description Its checkout. Null once that is removed. */
                folder?: string | null;
                id: string;
                /** @description The ref in its repository that keeps its work, once its checkout is removed. */
                kept_ref?: string | null;
                /** @description Why the last merge that had begun was given up. */
                merge_error?: string | null;
                /** @description It is merged as soon as its check has passed together with the moved base. */
                merging: boolean;
                message_id: string;
                mode?: string | null;
                model?: string | null;
                /** @description The node that has its checkout. */
                node: string;
                push?: components["schemas"]["TaskPush"] | null;
                reason?: components["schemas"]["TaskReason"] | null;
                /** @description The folder of its repository. */
                repo: string;
                setup?: string | null;
                setup_run_id?: string | null;
                state: components["schemas"]["TaskState"];
                text: string;
                /** @description The first line of its text, and the first 2,000 characters. Its first message has all of it. */
                title: string;
                /** Format: uint64 */
                token_budget?: number | null;
                tokens?: components["schemas"]["Tokens"] | null;
                /** @description The git tree of its files when its agent last came to rest. */
                tree?: string | null;
                /** @description That node is away, so this is the last that is known of it. */
                unreachable: boolean;
                /**
                 * Format: date-time
                 * @description When its state last changed.
                 */
                updated_at: string;
            }[];
            /** @description An opaque cursor for the next page; null on the last. */
            next?: string | null;
        };
        Pairing: {
            /** Format: date-time */
            expires_at: string;
            /** @description The same link at the daemon's own address, where `url` is under `public_url`. */
            local_url?: string | null;
            role: components["schemas"]["Role"];
            /** @description Signs one browser in. */
            url: string;
        };
        PairingRequest: {
            /** @description The name of the device's key. By default it is named after its system, such as `iphone`. */
            name?: string | null;
            role?: components["schemas"]["Role"] | null;
        };
        /** @enum {string} */
        PartKind: "other" | "unreadable" | "command" | "write" | "read" | "operand" | "search";
        /** @description What the rules say of one part of an action. */
        PartRuling: {
            decision?: components["schemas"]["Effect"] | null;
            kind: components["schemas"]["PartKind"];
            rule?: components["schemas"]["RuleRef"] | null;
            /** @description The command or the real path. For an unreadable part it is the reason. */
            text: string;
        };
        PolicyAnswer: {
            decision?: components["schemas"]["Effect"] | null;
            /** @description What the rules say of each command and path in the action. */
            parts: components["schemas"]["PartRuling"][];
            rule?: components["schemas"]["RuleRef"] | null;
            why: string;
            /** @description The folder that was taken for the caller's workspace. */
            workspace?: string | null;
        };
        PolicyRequest: {
            /** @description Such as `tool:git/git_reset`. */
            action: string;
            /** @description The tool's annotations. A daemon reads them from the server when none are given. */
            annotations?: Record<string, unknown> | null;
            arguments?: Record<string, unknown> | null;
            /** @description The name of the key to try it as; `agent` by default. */
            caller?: string | null;
            /**
             * @description The folder to assume where nothing else gives one: for a run on a local runner, and as the workspace of any other
             *     action.
             */
            default_cwd?: string | null;
            /**
             * @description The absolute path of the caller's workspace. An agent's or a runner's own folder comes first, and for a hook the
             *     default is the argument `cwd`.
             */
            workspace?: string | null;
        };
        /** @description The rules that are in force. */
        PolicyText: {
            /** @description The config's rules and then its preset's, as TOML. */
            rules: string;
        };
        Probe: {
            status: components["schemas"]["Health"];
        };
        /** @description An error, as RFC 9457 describes it. */
        Problem: {
            /** @description The cause, and the way out. */
            detail: string;
            /** @description Finds the request in the daemon's log. */
            request_id?: string | null;
            /** Format: uint32 */
            status: number;
            title: string;
            /** @description Always `about:blank`: the status says what kind it is. */
            type: string;
        };
        ProgressEntry: {
            code: string;
            comment: string;
            line: number;
            role?: string | null;
            /** @description The time is given as it is written. */
            time?: string | null;
        };
        ProgressLine: {
            /** @description A signal of the catalogue. */
            code: string;
            /** @description Who it is from; by default the name of the key or the agent. */
            role?: string | null;
            text: string;
        };
        Prp: {
            checklist: components["schemas"]["Checklist"];
            files: components["schemas"]["FileLine"][];
            goal: string;
            /** @description The id comes from its title, or else from its file's name. Several plans may have the same. */
            id: string;
            path: string;
            progress: components["schemas"]["ProgressEntry"][];
            sections: components["schemas"]["PrpSection"][];
            signals: components["schemas"]["Signal"][];
            status: components["schemas"]["PrpStatus"];
            /** @description This is empty when it has none, as is the goal. */
            title: string;
            /**
             * Format: uint32
             * @description The highest priority among its open signals, or 0.
             */
            urgency: number;
            warnings: string[];
        };
        PrpSection: {
            /** @description This counts its own items, up to the next heading. */
            checklist: components["schemas"]["Checklist"];
            /**
             * Format: uint32
             * @description How many `#` its heading has.
             */
            level: number;
            line: number;
            title: string;
        };
        /**
         * @description A plan has the first of these that holds.
         * @enum {string}
         */
        PrpStatus: "removed" | "unreadable" | "blocked" | "failing" | "waiting" | "done" | "active" | "planned";
        Question: {
            /** @description The command, for the default runner. */
            question: string;
        };
        /** @enum {string} */
        QuestionInput: "text" | "number" | "integer";
        /** @description What a caller is narrowed to. Null is no limit. */
        Reach: {
            /** @description The only runners on which it may start and steer runs. */
            runners?: string[] | null;
            /** @description The only servers that it may call. */
            servers?: string[] | null;
        };
        /**
         * @description Why a run failed.
         * @enum {string}
         */
        Reason: "spawn" | "signal" | "timeout" | "stalled" | "output_limit" | "denied" | "upstream" | "lost";
        Reloaded: {
            /** @description The names of servers. */
            added: string[];
            changed: string[];
            removed: string[];
            /** @description Also what has changed but applies only after a restart. */
            warnings: string[];
        };
        ResourceMetadata: {
            authorization_servers: string[];
            bearer_methods_supported: string[];
            resource: string;
            resource_name: string;
            /** @description Each starts with `jwt.scope_prefix`, if that is set. */
            scopes_supported: string[];
        };
        Reviewed: {
            /** @description The git tree that was reviewed. If the task has another by now, nothing happens. */
            tree?: string | null;
        };
        /** @enum {string} */
        Role: "viewer" | "agent" | "approver" | "operator" | "admin";
        RotationRequest: {
            /**
             * Format: uint32
             * @description Seconds until the key expires from now on; by default its time stays.
             */
            expires_in?: number | null;
            /**
             * Format: uint32
             * @description Seconds for which the old token still works; an hour by default.
             */
            overlap?: number | null;
        };
        RouteRequest: {
            /** @description In its place, for every plan. */
            all?: boolean;
            /** @description A plan's id or path. */
            prp?: string | null;
        };
        /** @description Signals that were sent on their way together. */
        Routed: {
            path: string;
            signals: string[];
            to: string;
        };
        /** @description A rule, as it is shown. */
        RuleRef: {
            /** @description The entry of its `commands`, `reads` or `writes` that matched, such as `commands "git push"`. */
            matched?: string | null;
            /** @description Its place in the config or in its preset, from 1. */
            number: number;
            on: string;
            /** @description The name of the preset that it belongs to. */
            preset?: string | null;
            when?: string | null;
        };
        Run: {
            /** @description The approval that it needed, if it did. */
            approval_id?: string | null;
            /** @description The name of the key that started it. */
            caller: string;
            command: string;
            /**
             * Format: double
             * @description Of all its processes. Null when it was lost or is remote.
             */
            cpu_seconds?: number | null;
            /** Format: date-time */
            created_at: string;
            /** @description Null on a remote runner. */
            cwd?: string | null;
            /** @description The failure, in words. */
            error?: string | null;
            /**
             * Format: int32
             * @description Set when it is `completed`.
             */
            exit_code?: number | null;
            /** Format: date-time */
            finished_at?: string | null;
            id: string;
            /** @description The node that owns it. */
            node: string;
            /** Format: uint64 */
            peak_memory_bytes?: number | null;
            /**
             * Format: uint32
             * @description The command's own.
             */
            pid?: number | null;
            reason?: components["schemas"]["Reason"] | null;
            runner: string;
            /**
             * Format: int32
             * @description The number of the signal that killed the command, if one did.
             */
            signal?: number | null;
            /**
             * Format: double
             * @description Seconds that it may be silent.
             */
            silence_timeout?: number | null;
            state: components["schemas"]["RunState"];
            stderr: components["schemas"]["StreamSummary"];
            /** @description Whether it was started to take input. */
            stdin: boolean;
            stdout: components["schemas"]["StreamSummary"];
            /** @description The task whose agent, set-up command or check it is. */
            task?: string | null;
            /** @description Whether it is cancelled when the connection that started it closes. */
            tied: boolean;
            /**
             * Format: double
             * @description Seconds that it may run.
             */
            timeout?: number | null;
            /** @description Its node is away, so it may have gone on or ended since. */
            unreachable: boolean;
        };
        RunRequest: {
            /** @description Shell text, or whatever the runner takes as its last argument. */
            command: string;
            /** @description A relative path starts at the runner's folder. */
            cwd?: string | null;
            /** @description The folder to use when the runner is local and has none of its own. */
            default_cwd?: string | null;
            env?: {
                [key: string]: string;
            } | null;
            runner?: string | null;
            /**
             * Format: double
             * @description Seconds that it may go without output, not counting pauses.
             */
            silence_timeout?: number | null;
            stdin?: components["schemas"]["Stdin"] | null;
            /**
             * Format: double
             * @description Seconds that it may run, not counting pauses.
             */
            timeout?: number | null;
        };
        /** @enum {string} */
        RunState: "waiting" | "running" | "paused" | "completed" | "failed" | "cancelled";
        /** @enum {string} */
        Scope: "tools" | "read" | "metrics" | "run" | "approve" | "agents" | "messages" | "prps" | "admin";
        /** @description A server whose tools are missing from the list. */
        ServerFault: {
            error: string;
            server: string;
        };
        /** @enum {string} */
        ServerState: "idle" | "failed" | "backoff" | "starting" | "ready";
        ServerStatus: {
            /** @description Calls in flight or waiting for a process. */
            calls: number;
            /** @description Why it wants sign-in, or else its last failure. */
            error?: string | null;
            /**
             * Format: uint64
             * @description How often it has died or failed to start.
             */
            failures: number;
            /** @description False from a failure until a process has started again. */
            healthy: boolean;
            /** @description The name and version that it gives itself. */
            implementation?: string | null;
            name: string;
            pids: number[];
            /** @description The MCP revision that it speaks, once it has been started. */
            protocol_version?: string | null;
            /** @description Calls that wait for their turn under its `concurrency`. */
            queued: number;
            /** @description It is reached over HTTP, and so has no pids. */
            remote: boolean;
            /**
             * Format: uint64
             * @description Seconds for which calls are still refused, while it keeps failing.
             */
            retry_after?: number | null;
            /** @description Whether Towline has a sign-in for it. Null for a local server, and for one with an `Authorization` header. */
            signed_in: boolean | null;
            /** @description The best state among its processes. */
            state: components["schemas"]["ServerState"];
            /** @description The last 4 KiB of its stderr, without the values of its `env`. */
            stderr: string;
            /** @description A person has to sign in to it, or it refuses the token in its headers. `error` says which. */
            wants_sign_in: boolean;
        };
        Signal: {
            /** @description What a person wrote under it. */
            answer?: string | null;
            code: string;
            /** @description Whether the catalogue has it. One that it lacks has the meaning `unknown` and the priority 0. */
            known: boolean;
            line: number;
            meaning: string;
            /** Format: uint32 */
            priority: number;
            resolved: boolean;
            /** @description Its line, without the bullet and the box. */
            text: string;
        };
        Status: {
            activity: components["schemas"]["ActivityHealth"];
            agents: components["schemas"]["Agent"][];
            /**
             * Format: int64
             * @description Approvals that wait for a decision; null while the database fails.
             */
            approvals?: number | null;
            /** @description The config file that it reads. */
            config?: string | null;
            /**
             * Format: int64
             * @description Open HTTP connections.
             */
            connections: number;
            /** @description The parts that are failing, such as `database`, `activity`, `open_files`, `node:ID`, `server:git` or `agent:dev`. */
            degraded: string[];
            node: string;
            /** Format: uint32 */
            pid: number;
            /** @description Runs that have not ended. */
            runs: number;
            servers: components["schemas"]["ServerStatus"][];
            /** @description Open MCP sessions. */
            sessions: number;
            /** Format: date-time */
            started_at: string;
            status: components["schemas"]["Health"];
            /** @description The tools that are withheld, and the others that have changed in the last week. */
            tool_changes: components["schemas"]["ToolChange"][];
            version: string;
            /** @description What an operator should look at. */
            warnings: string[];
        };
        /** @description `true` keeps stdin open for input, and a text is the whole input. Otherwise the command sees end of file. */
        Stdin: boolean | string;
        StreamSummary: {
            /** Format: uint64 */
            bytes: number;
            /** @description In hexadecimal, once the run has ended. */
            sha256?: string | null;
        };
        Task: {
            agent: string;
            agent_status?: components["schemas"]["Agent"] | null;
            /**
             * @description The approval that its start, its set-up command or its check waits for. In the answer to a merge or a push, the one
             *     that this waits for.
             */
            approval_id?: string | null;
            /** @description The branch that it started from, and is merged into. */
            base: string;
            /** @description The commit of the base that it has, from its start or from its latest update. Its diff is against this. */
            base_commit: string;
            /** @description A task that started from anything but a local branch can only be pushed. */
            base_is_branch: boolean;
            branch: string;
            /**
             * Format: double
             * @description The most that it may cost, in US dollars, and the most tokens that it may use.
             */
            budget?: number | null;
            /** @description The name of the key that started it. */
            caller: string;
            changes?: components["schemas"]["TaskChanges"] | null;
            check?: string | null;
            /** Format: uint32 */
            check_attempts: number;
            /** @description The latest run of its check, whether or not that passed. */
            check_run_id?: string | null;
            /** @description The commit that merged it. */
            commit?: string | null;
            /**
             * Format: double
             * @description Null until its agent reports them.
             */
            cost_usd?: number | null;
            /** Format: date-time */
            created_at: string;
            /** @description The reason, in words. On a task that is merged or discarded, why its checkout is still there. */
            error?: string | null;
            evidence?: components["schemas"]["Evidence"] | null;
            /**
             * Format: uint32
             * @description How often in a row a failure has gone back to its agent, and how often it may.
             */
            failed_checks: number;
            /** @description Its checkout. Null once that is removed. */
            folder?: string | null;
            id: string;
            /** @description The ref in its repository that keeps its work, once its checkout is removed. */
            kept_ref?: string | null;
            /** @description Why the last merge that had begun was given up. */
            merge_error?: string | null;
            /** @description It is merged as soon as its check has passed together with the moved base. */
            merging: boolean;
            message_id: string;
            mode?: string | null;
            model?: string | null;
            /** @description The node that has its checkout. */
            node: string;
            push?: components["schemas"]["TaskPush"] | null;
            reason?: components["schemas"]["TaskReason"] | null;
            /** @description The folder of its repository. */
            repo: string;
            setup?: string | null;
            setup_run_id?: string | null;
            state: components["schemas"]["TaskState"];
            text: string;
            /** @description The first line of its text, and the first 2,000 characters. Its first message has all of it. */
            title: string;
            /** Format: uint64 */
            token_budget?: number | null;
            tokens?: components["schemas"]["Tokens"] | null;
            /** @description The git tree of its files when its agent last came to rest. */
            tree?: string | null;
            /** @description That node is away, so this is the last that is known of it. */
            unreachable: boolean;
            /**
             * Format: date-time
             * @description When its state last changed.
             */
            updated_at: string;
        };
        TaskChanges: {
            /**
             * Format: uint64
             * @description Lines.
             */
            added: number;
            /** Format: uint64 */
            files: number;
            /** Format: uint64 */
            removed: number;
            /**
             * Format: uint64
             * @description How many of those look like tests, or are named by the check.
             */
            test_files: number;
        };
        TaskMessageRequest: {
            attachments?: components["schemas"]["Attachment"][];
            /**
             * Format: double
             * @description A new budget for the whole task. One that is left out stays as it is.
             */
            budget?: number | null;
            text: string;
            /** Format: uint64 */
            token_budget?: number | null;
        };
        TaskPush: {
            commit: string;
            remote: string;
            /** @description What the remote answered, which often has a link for a pull request. */
            said: string;
            tree: string;
        };
        /**
         * @description Why a task has failed or stopped.
         * @enum {string}
         */
        TaskReason: "denied" | "checkout" | "setup" | "agent" | "check" | "budget" | "interrupted" | "stopped" | "lost" | "error";
        TaskRequest: {
            /** @description This can be left out where the config has only one agent. */
            agent?: string | null;
            /** @description Files and images that the agent gets with the text. */
            attachments?: components["schemas"]["Attachment"][];
            /** @description The branch to start from. By default it is the one that is checked out. */
            base?: string | null;
            /**
             * Format: double
             * @description The task is stopped once it has cost so many US dollars, or has used so many tokens.
             */
            budget?: number | null;
            /** @description Shell text that must exit with 0 for the task to be ready, in place of the config's. This needs the scope `run`. */
            check?: string | null;
            /**
             * Format: uint32
             * @description How often in a row a failed check goes back to the agent.
             */
            check_attempts?: number | null;
            /** @description One of the agent's own modes. Its requests still pass the gate. */
            mode?: string | null;
            model?: string | null;
            /**
             * @description A name from `[repos]`, or the absolute path of a folder in a git repository. By default it is the caller's workspace,
             *     else the agent's `cwd`, else the only one in `[repos]`.
             */
            repo?: string | null;
            /** @description Shell text that runs in the new checkout before the agent starts, in place of the config's. This needs the scope `run`. */
            setup?: string | null;
            /** @description What the agent is to do. It gets this unchanged. */
            text: string;
            /** Format: uint64 */
            token_budget?: number | null;
        };
        TaskReview: {
            /** @description The newest 200 that were asked for the task, however they ended. This is empty without the scope `read`. */
            approvals: components["schemas"]["Approval"][];
            files: components["schemas"]["ChangedFile"][];
            /** @description The first 100 files and folders that git ignores. The check sees these, but they are not merged. */
            ignored: string[];
            task: components["schemas"]["Task"];
            /** @description The git tree that this review is of. A merge that is given it takes no other. */
            tree: string;
        };
        /** @description A task, and where its agent works. */
        TaskSite: {
            /** @description Its checkout, which rules call `./`. */
            folder: string;
            id: string;
        };
        /** @enum {string} */
        TaskState: "queued" | "working" | "waiting" | "checking" | "ready" | "failed" | "stopped" | "merged" | "discarded";
        /** @description Summed over all its turns, as it reported them. */
        Tokens: {
            /**
             * Format: uint64
             * @description How many its session holds now.
             */
            context?: number | null;
            /**
             * Format: uint64
             * @description With those that were read from a cache, or written to one.
             */
            input?: number | null;
            /** Format: uint64 */
            output?: number | null;
        };
        /** @description A tool that is new, or is described otherwise than before. */
        ToolChange: {
            /**
             * Format: date-time
             * @description When Towline first saw it.
             */
            at: string;
            /** @description A unified diff of its definition, with invisible characters written out. */
            diff: string;
            /** @description The server did not have this tool before. */
            new: boolean;
            server: string;
            state: components["schemas"]["ToolChangeState"];
            tool: string;
        };
        /** @enum {string} */
        ToolChangeState: "served" | "pending" | "rejected";
        ToolList: {
            errors: components["schemas"]["ServerFault"][];
            items: components["schemas"]["ListedTool"][];
            /** @description Always null: the list has one page. */
            next?: string | null;
        };
        Transcript: {
            /** @description Where whatever comes later starts. */
            cursor: string;
            /** @description The run has ended, and this is its last page. */
            ended: boolean;
            items: components["schemas"]["TranscriptEntry"][];
            /** @description The cursor of the next page, if there may be one already. */
            next?: string | null;
        };
        TranscriptEntry: {
            /** @description The names of the files and images that came with it. */
            attachments: string[];
            message_id: string;
            text: string;
            /** @enum {string} */
            type: "prompt";
        } | {
            attachments: string[];
            message_id: string;
            /** @description The name of the key that sent it. */
            sender: string;
            text: string;
            /** @enum {string} */
            type: "steering";
        } | {
            message_id: string;
            taken: boolean;
            /** @enum {string} */
            type: "steering_answer";
        } | {
            text: string;
            /** @enum {string} */
            type: "reply";
        } | {
            text: string;
            /** @enum {string} */
            type: "thought";
        } | {
            /** @description The tool's arguments, as the JSON text that the agent sent. */
            arguments?: string | null;
            /** @description What it changes in files, as a unified diff. */
            diff?: string | null;
            id: string;
            /** @description What the agent gave the tool or said of it, and what the tool gave back. */
            input?: string | null;
            kind?: string | null;
            output?: string | null;
            /** @description This `output` is only the next part, after those of the call's earlier entries. */
            output_continues: boolean;
            /** @description What the agent shows of a call that has not ended: a description, or the output so far. */
            shown?: string | null;
            status?: string | null;
            title?: string | null;
            /** @enum {string} */
            type: "tool_call";
        } | {
            items: components["schemas"]["AgentPlanItem"][];
            /** @enum {string} */
            type: "plan";
        } | {
            /** @description These two are as in a tool call, if the request has them. */
            arguments?: string | null;
            diff?: string | null;
            /** @description Its decision has this as `request_id`. A later request may have the same id. */
            id: string;
            title: string;
            tool_call_id: string;
            /** @enum {string} */
            type: "request";
        } | (components["schemas"]["AgentDecision"] & {
            /** @enum {string} */
            type: "decision";
        }) | {
            error?: string | null;
            message_id: string;
            stop_reason?: string | null;
            /** @enum {string} */
            type: "turn_end";
        };
        /** @description Over all its runs. */
        Turns: {
            /** Format: uint64 */
            done: number;
            /**
             * Format: uint64
             * @description Also those that were cut off.
             */
            failed: number;
            /** Format: double */
            longest_seconds: number;
            /**
             * Format: double
             * @description From each prompt to its turn's end, with any wait for a person.
             */
            total_seconds: number;
        };
        /**
         * @description What became of an approved action.
         * @enum {string}
         */
        Use: "unused" | "started" | "finished" | "unknown";
        /** @enum {string} */
        Verdict: "approved" | "modified" | "rejected";
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    resource_metadata: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description As RFC 9728 has it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ResourceMetadata"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    mcp_metadata: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description As RFC 9728 has it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ResourceMetadata"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    server_metadata: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                server: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description As RFC 9728 has it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ResourceMetadata"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_activity: {
        parameters: {
            query?: {
                /** @description Only what ended within this time, such as `12h`, or after this moment, such as `2026-05-01T08:00:00Z`. */
                since?: string;
                /** @description Only the actions of the key with this name. */
                caller?: string;
                /** @description Only the actions that match this glob, such as `tool:git/*`. */
                action?: string;
                /** @description Only records with this outcome or this verdict, such as `failed`, `denied` or `approved`. */
                outcome?: string;
                /**
                 * @description Only records that contain this text in a name, the rule, the arguments, the error or an id. ASCII letters match in
                 *     either case.
                 */
                text?: string;
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_ActivityItem"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_agents: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agents. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    interrupt_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, once the turn is over. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    pause_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, once it is paused. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reset_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, with its new session if it was running. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    resume_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, once it is running. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    start_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, once it has a session or has failed. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    stop_agent: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The agent, once no process of it is left. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Agent"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    agent_transcript: {
        parameters: {
            query?: {
                /** @description Of the page before, or of a message. */
                cursor?: string;
                /** @description Ends the page with the first prompt that is not its first entry. Use it to read one turn. */
                by_turn?: boolean;
                /** @description Seconds to wait, at most 60. */
                wait?: number;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page, oldest first. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Transcript"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_approvals: {
        parameters: {
            query?: {
                state?: "pending" | "approved" | "modified" | "rejected" | "expired" | "withdrawn";
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Approval"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_approval: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The approval. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Approval"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_attachment: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
                /** @description Its place in the approval's `arguments.attachments`, from 0. */
                number: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Its contents: plain text, or an image with its own media type. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "*/*": string;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    decide: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Decision"];
            };
        };
        responses: {
            /** @description The approval, once the decision is committed. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Approval"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_audit: {
        parameters: {
            query?: {
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_AuditRecord"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    verify_audit: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Whether it holds. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AuditCheck"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    follow_events: {
        parameters: {
            query?: {
                /** @description Replays what followed the event with this cursor, or sends `reset` when that is no longer kept. */
                after?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The same, one to a text frame. */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description The events. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_grants: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The grants. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Grant"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_grant: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The grant. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Grant"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    revoke_grant: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The grant as it was. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Grant"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    claude_hook: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["HookRequest"];
            };
        };
        responses: {
            /** @description The answer. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["HookAnswer"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    codex_hook: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["HookRequest"];
            };
        };
        responses: {
            /** @description The answer. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["HookAnswer"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    gemini_hook: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["HookRequest"];
            };
        };
        responses: {
            /** @description The answer. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["HookAnswer"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_keys: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The keys, by name. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Key"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    create_key: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["KeyRequest"];
            };
        };
        responses: {
            /** @description The key, with its token. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CreatedKey"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_key: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The key. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Key"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    revoke_key: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The key as it was. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Key"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    rotate_key: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["RotationRequest"];
            };
        };
        responses: {
            /** @description The key, with its new token. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CreatedKey"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_login: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The login. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Login"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    finish_login: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["FinishLoginRequest"];
            };
        };
        responses: {
            /** @description The login, which is done or has failed. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Login"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_messages: {
        parameters: {
            query?: {
                /** @description Only those of this agent's standing conversation. */
                agent?: string;
                /** @description Only those of the task with this id. */
                task?: string;
                /** @description `dead` gives the dead-letter list. */
                state?: "held" | "queued" | "delivered" | "done" | "dead" | "discarded";
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    send_message: {
        parameters: {
            query?: never;
            header?: {
                /** @description A repeat with the same one sends nothing new. */
                "Idempotency-Key"?: string | null;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["MessageRequest"];
            };
        };
        responses: {
            /** @description A message for each agent, once they are committed. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_message: {
        parameters: {
            query?: {
                /** @description Seconds to wait, at most 60. */
                wait?: number;
                /** @description Has it wait only while the message is in this state. */
                while?: "held" | "queued" | "delivered" | "done" | "dead" | "discarded";
            };
            header?: never;
            path: {
                /** @description The message's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The message. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    discard_message: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The message's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The message. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    forward_message: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The message's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ForwardRequest"];
            };
        };
        responses: {
            /** @description The new message. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    retry_message: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The message's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The message. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_nodes: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The nodes. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Node"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    retire_node: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The node. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Node"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_notifications: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The notifications. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Notification"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    discard_notification: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The notification as it was. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Notification"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    retry_notification: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The notification as it was. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Notification"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    create_pairing: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["PairingRequest"];
            };
        };
        responses: {
            /** @description The link, which is shown this once. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Pairing"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    show_policy: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The rules. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["PolicyText"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    test_policy: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["PolicyRequest"];
            };
        };
        responses: {
            /** @description The decision. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["PolicyAnswer"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_prps: {
        parameters: {
            query?: {
                status?: "removed" | "unreadable" | "blocked" | "failing" | "waiting" | "done" | "active" | "planned";
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Prp"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    create_prp: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["NewPrp"];
            };
        };
        responses: {
            /** @description The plan. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Prp"];
                };
            };
            /** @description The approval that it waits for. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Approval"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    route_prps: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["RouteRequest"];
            };
        };
        responses: {
            /** @description What was sent to whom. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Routed"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_prp: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The plan's id, or where several have that its path or the end of it, percent-encoded. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The plan. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Prp"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    add_progress: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The plan's id, or where several have that its path or the end of it, percent-encoded. */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ProgressLine"];
            };
        };
        responses: {
            /** @description The plan. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Prp"];
                };
            };
            /** @description The approval that it waits for. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Approval"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reload: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description What changed. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reloaded"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_runs: {
        parameters: {
            query?: {
                state?: "waiting" | "running" | "paused" | "completed" | "failed" | "cancelled";
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    start_run: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["RunRequest"];
            };
        };
        responses: {
            /** @description The run, once its command has started or has failed to, or as `waiting` for approval. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The run. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    cancel_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The run, once no process of it is left. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    send_input: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["InputRequest"];
            };
        };
        responses: {
            /** @description The run, once the input is in its log. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_log: {
        parameters: {
            query?: {
                /** @description Starts after the line with this cursor. */
                cursor?: string;
                /** @description Goes on until the run ends. */
                follow?: boolean;
            };
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The lines. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/x-ndjson": components["schemas"]["LogLine"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_output: {
        parameters: {
            query?: {
                /** @description `stdout`, which is the default, or `stderr`. */
                stream?: string;
                /** @description How many of the stream's bytes to skip. */
                offset?: number;
                /** @description Goes on until the run ends. */
                follow?: boolean;
            };
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The bytes. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/octet-stream": unknown;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    pause_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The run, once it is paused. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    resume_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The run, once it is running. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Run"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    run_transcript: {
        parameters: {
            query?: {
                /** @description Of the page before, or of a message. */
                cursor?: string;
                /** @description Ends the page with the first prompt that is not its first entry. Use it to read one turn. */
                by_turn?: boolean;
                /** @description Seconds to wait, at most 60. */
                wait?: number;
            };
            header?: never;
            path: {
                /** @description The run's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page, oldest first. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Transcript"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_servers: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The servers, by name. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_ServerStatus"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_server: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The server. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ServerStatus"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    begin_login: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The login. With client credentials it is done already. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Login"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    logout: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Towline has no sign-in to the server. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reconsider_tools: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description An approval for them is in the inbox. */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_status: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The status. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Status"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_tasks: {
        parameters: {
            query?: {
                state?: "queued" | "working" | "waiting" | "checking" | "ready" | "failed" | "stopped" | "merged" | "discarded";
                /** @description The `next` of the page before. */
                cursor?: string;
                /** @description 50 by default, and at most 500. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description One page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    start_task: {
        parameters: {
            query?: never;
            header?: {
                /** @description A repeat with the same one starts nothing new. */
                "Idempotency-Key"?: string | null;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TaskRequest"];
            };
        };
        responses: {
            /** @description The task, once it has its checkout or waits for approval. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_task: {
        parameters: {
            query?: {
                /** @description Seconds to wait, at most 60. */
                wait?: number;
                /** @description Has it wait only while the task is in this state. */
                while?: "queued" | "working" | "waiting" | "checking" | "ready" | "failed" | "stopped" | "merged" | "discarded";
            };
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    check_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task, once its check has begun. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    task_diff: {
        parameters: {
            query?: {
                /** @description Only this file or folder. */
                path?: string;
                /** @description For a file that was renamed, its old path too. */
                old_path?: string;
            };
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The diff, of at most 64 MiB. */
            200: {
                headers: {
                    /** @description The git tree that it leads to. */
                    "Towline-Tree"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "text/plain": string;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    discard_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    interrupt_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task, once the turn is over. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    merge_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Reviewed"] | null;
            };
        };
        responses: {
            /** @description The task, which is merged. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description It waits for the approval `approval_id`, or with `merging` for its check. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    message_task: {
        parameters: {
            query?: never;
            header?: {
                /** @description A repeat with the same one sends nothing new. */
                "Idempotency-Key"?: string | null;
            };
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TaskMessageRequest"];
            };
        };
        responses: {
            /** @description The message, once it is committed. */
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Message"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    push_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Reviewed"] | null;
            };
        };
        responses: {
            /** @description The task, with its `push`. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description It waits for the approval `approval_id`. */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reset_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    review_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The review. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TaskReview"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    stop_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task, once it has no process. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    update_task: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The task's id, or a prefix that no other has. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The task, once its files are updated. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Task"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_tools: {
        parameters: {
            query?: {
                /** @description Only this server's tools. */
                server?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The tools, and the servers that could not list theirs. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ToolList"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    docs: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The page. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/html": string;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    execute_stream: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Question"];
            };
        };
        responses: {
            /** @description Both streams as they come. The body ends cleanly only if the command exits 0. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/plain": string;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    health: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description `degraded` while a server or the database is failing. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Probe"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    livez: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It does. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Probe"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    metrics: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The metrics. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/openmetrics-text": string;
                    "text/plain": string;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    openapi: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description The document. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": Record<string, unknown>;
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    readyz: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description It should. Otherwise the answer is 503. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Probe"];
                };
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    typed_socket: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description JSON objects with a `type`, starting with `connection`. */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    executor_socket: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description JSON-RPC in text frames, starting with `connected`. */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description A refusal or a failure. */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
}
