"""The team's commands by name, so that each is imported only when it runs."""

from cyclopts import App, Group

_MENU = {
    "Watch the team": (
        ("agents:agents", "List the agents."),
        ("mail:inbox", "Show an agent's unread mail."),
        ("mail:thread", "Show a thread or a task."),
        ("tasks:tasks", "List tasks."),
        ("reservations:reservations", "List reserved paths."),
        ("mail:search", "Search mail and tasks."),
        ("watching:watch", "Follow activity live."),
    ),
    "Step in": (
        ("mail:send", "Mail an agent, a role or everyone."),
        ("mail:reply", "Answer a thread or a task."),
        ("tasks:task", "Create, claim or change a task."),
        ("signals:signal", "Post or list short status lines."),
        ("scratchpad:kv", "Read or write shared values."),
        ("reservations:reserve", "Reserve paths."),
        ("reservations:release", "Release reserved paths."),
        ("tmux:nudge", "Ask an agent in tmux to check its inbox."),
    ),
    "This machine's agents": (
        ("agents:register", "Register this shell's agent and its tmux pane."),
        ("agents:label", "Name this session."),
        ("agents:deregister", "Close an agent."),
        ("agents:gc", "Close agents whose tmux session has ended."),
        ("guard:guard", "Stop commits of paths that another agent holds."),
        ("tmux:tmux", "Show unread mail in tmux."),
    ),
}


def add_team_commands(app: App) -> None:
    for title, commands in _MENU.items():
        group = Group.create_ordered(title)
        for position, (path, summary) in enumerate(commands):
            name = path.partition(":")[2]
            app.command(
                f"{__package__}.{path}", name=name, help=summary, group=group, sort_key=position
            )
