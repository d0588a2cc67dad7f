"""Who may do what. Each RPC names the permission that it needs, and this table alone decides."""

from enum import Enum, IntEnum, auto


class Role(IntEnum):
    SERVICE = 1
    OPERATOR = 2
    ADMIN = 3
    VIEWER = 4
    REVIEWER = 5


class Permission(Enum):
    READ = auto()
    READ_TICKETS = auto()
    READ_AUDIT_LOG = auto()
    # Cancel or recover a task; propose or discard staged changes.
    STEER_WORK = auto()
    # Make and use sandboxes, leases and tasks.
    WORK = auto()
    # Go past the tenant's profiles and workspace_roots.
    WIDEN_POLICY = auto()
    # Decide tickets, and settle tasks.
    DECIDE = auto()
    # Ask for a decision on a ticket. Without DECIDE, only for an approval that guarded mode would not need.
    ANSWER_TICKETS = auto()
    EXPLAIN_TICKETS = auto()
    ADMINISTER = auto()


GRANTED_TO: dict[Permission, tuple[Role, ...]] = {
    Permission.READ: (Role.SERVICE, Role.OPERATOR, Role.ADMIN, Role.VIEWER),
    Permission.READ_AUDIT_LOG: (Role.OPERATOR, Role.ADMIN, Role.VIEWER),
    Permission.STEER_WORK: (Role.SERVICE, Role.OPERATOR, Role.ADMIN),
    Permission.WORK: (Role.SERVICE, Role.ADMIN),
    Permission.WIDEN_POLICY: (Role.ADMIN,),
    Permission.DECIDE: (Role.OPERATOR,),
    Permission.ANSWER_TICKETS: (Role.OPERATOR, Role.REVIEWER),
    Permission.EXPLAIN_TICKETS: (Role.REVIEWER,),
    Permission.READ_TICKETS: (Role.SERVICE, Role.OPERATOR, Role.ADMIN, Role.VIEWER, Role.REVIEWER),
    Permission.ADMINISTER: (Role.ADMIN,),
}
