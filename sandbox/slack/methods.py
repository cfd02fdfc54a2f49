"""The Web API methods that the bot calls, by name."""

from collections.abc import Callable

from sandbox.loopback import Json
from sandbox.slack import chat, directory, views
from sandbox.slack.workspace import Workspace

METHODS: dict[str, Callable[[Workspace, Json], Json]] = {
    "auth.test": directory.auth_test,
    "chat.postEphemeral": chat.chat_post_ephemeral,
    "chat.postMessage": chat.chat_post_message,
    "chat.update": chat.chat_update,
    "conversations.history": chat.conversations_history,
    "conversations.open": directory.conversations_open,
    "conversations.replies": chat.conversations_replies,
    "usergroups.list": directory.usergroups_list,
    "usergroups.users.list": directory.usergroups_users_list,
    "users.conversations": directory.users_conversations,
    "users.info": directory.users_info,
    "users.lookupByEmail": directory.users_lookup_by_email,
    "views.open": views.views_open,
    "views.publish": views.views_publish,
}
