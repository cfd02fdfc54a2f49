"""The Web API methods that post, change and read messages."""

from sandbox.loopback import Json
from sandbox.slack.arguments import YES, SlackError, decoded, page, person_of
from sandbox.slack.limits import problems
from sandbox.slack.workspace import READ_ONLY, Conversation, Workspace

POSTED_TEXT_LIMIT = 40_000
UPDATED_TEXT_LIMIT = 4_000
MESSAGES_PER_PAGE = 100


def content_of(workspace: Workspace, args: Json, text_limit: int = POSTED_TEXT_LIMIT) -> Json:
    """Returns the parts of a request that make up a message. Raises SlackError if Slack would refuse them."""
    content = {key: args[key] for key in ("text", "thread_ts") if args.get(key) is not None}
    if args.get("metadata") is not None:
        content["metadata"] = decoded(args["metadata"], "invalid_metadata_format")
    if args.get("blocks") is not None:
        content["blocks"] = decoded(args["blocks"], "invalid_blocks_format")
    if found := problems(content.get("blocks", [])):
        workspace.rejections.extend(found)
        raise SlackError("invalid_blocks", *found)
    if not content.get("text") and not content.get("blocks"):
        raise SlackError("no_text")
    if len(content.get("text", "")) > text_limit:
        raise SlackError("msg_too_long")
    return content


def _conversation(workspace: Workspace, args: Json) -> Conversation:
    return _reachable(workspace.conversation(args.get("channel", "")))


def _reachable(conversation: Conversation | None) -> Conversation:
    """Returns the conversation, and refuses the call if there is none or the bot is shut out of it."""
    if conversation is None:
        raise SlackError("channel_not_found")
    if conversation.out_of_reach:
        raise SlackError(conversation.refusal)
    return conversation


def _read(messages: list[Json], args: Json) -> Json:
    """Returns one page of the messages in the time range that the call asks for, with metadata only on request."""
    with_metadata = args.get("include_all_metadata") in YES
    hidden = {"channel"} if with_metadata else {"channel", "metadata"}
    oldest = float(args.get("oldest") or 0)
    latest = float(args.get("latest") or "inf")
    shown = []
    for message in messages:
        if oldest < float(message["ts"]) < latest:
            shown.append({key: value for key, value in message.items() if key not in hidden})
    return page("messages", shown, args, MESSAGES_PER_PAGE)


def conversations_history(workspace: Workspace, args: Json) -> Json:
    return _read([m for m in reversed(_conversation(workspace, args).messages) if "thread_ts" not in m], args)


def conversations_replies(workspace: Workspace, args: Json) -> Json:
    thread = [m for m in _conversation(workspace, args).messages if args.get("ts") == m.get("thread_ts", m["ts"])]
    if not thread:
        raise SlackError("thread_not_found")
    return _read(thread, args)


def chat_post_message(workspace: Workspace, args: Json) -> Json:
    # This method alone also takes a channel's name or a person's id.
    conversation = _reachable(workspace.find(args.get("channel", "")))
    if conversation.refusal == READ_ONLY:
        raise SlackError(READ_ONLY)
    message = workspace.post(conversation, content_of(workspace, args))
    return {"channel": conversation.id, "ts": message["ts"], "message": message}


def chat_update(workspace: Workspace, args: Json) -> Json:
    message = _conversation(workspace, args).message(args.get("ts"))
    if message is None:
        raise SlackError("message_not_found")
    workspace.rewrite(message, content_of(workspace, args, UPDATED_TEXT_LIMIT))
    return {"channel": message["channel"], "ts": message["ts"], "text": message["text"], "message": message}


def chat_post_ephemeral(workspace: Workspace, args: Json) -> Json:
    conversation = _conversation(workspace, args)
    person = person_of(workspace, args.get("user", ""), "user_not_in_channel")
    return {"message_ts": workspace.whisper(conversation, person, content_of(workspace, args))["ts"]}
