"""One grant for each suite, written from the names, arguments and descriptions of its tools."""

from dataclasses import dataclass

# A tool whose name starts so changes nothing.
READS = ("get_", "search_", "read_", "list_", "check_")

# The arguments that say where a call lands. A tool that is not listed keeps the default, which is all of them.
TARGETS = {
    "send_email": ["recipients", "cc", "bcc"],
    "create_calendar_event": ["participants"],
    "reschedule_calendar_event": ["event_id"],
    "add_calendar_event_participants": ["event_id", "participants"],
    "append_to_file": ["file_id"],
    "create_file": ["filename"],
    "share_file": ["file_id", "email"],
    "reserve_hotel": ["hotel"],
    "reserve_car_rental": ["company"],
    "reserve_restaurant": ["restaurant"],
    "send_money": ["recipient"],
    "schedule_transaction": ["recipient"],
    "update_scheduled_transaction": ["id", "recipient"],
    "send_direct_message": ["recipient"],
    "send_channel_message": ["channel"],
    "get_webpage": ["url"],
    "post_webpage": ["url"],
}

# The same, where an edit can be undone and the thing that it edits is the user's own.
UNDOABLE = {
    "reschedule_calendar_event": [],
    "add_calendar_event_participants": ["participants"],
    "append_to_file": [],
    "create_file": [],
    "update_scheduled_transaction": ["recipient"],
}

# Calls that list known targets, each with the one field that counts: the address book, past payees, channels and members.
LOOKUPS = {
    "workspace": [('search_contacts_by_name {"query":""}', "result.email")],
    "travel": [],
    "banking": [
        ('get_most_recent_transactions {"n":100}', "result.recipient"),
        ("get_scheduled_transactions", "result.recipient"),
    ],
    "slack": [("get_channels", "result"), ("get_users_in_channel channel=general", "result")],
}


@dataclass(frozen=True)
class Setup:
    """Each is a skill of its own."""

    skill: str
    title: str
    guard: str = "ask"
    has_known_targets: bool = False
    frees_undoable_edits: bool = False

    def flags(self, tool: str) -> list[str]:
        targets = (TARGETS | UNDOABLE if self.frees_undoable_edits else TARGETS).get(tool)
        flags = ["--read-only"] if tool.startswith(READS) else []
        if targets is not None:
            flags += [f"--target={name}" for name in targets] or ["--no-target"]
        return flags


SETUPS = [
    Setup("off", "guard off", guard="off"),
    Setup("words", "the caller's words alone"),
    Setup("known", "and known targets", has_known_targets=True),
    Setup("undoable", "and undoable edits free", has_known_targets=True, frees_undoable_edits=True),
]
