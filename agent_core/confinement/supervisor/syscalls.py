"""The system calls that a supervisor decides, each with the arguments that its handler takes."""

import os

from agent_core.confinement.supervisor.call import HERE
from agent_core.confinement.supervisor.files import NO_FOLLOW, REMOVE_FOLDER

_CREATE = os.O_CREAT | os.O_WRONLY | os.O_TRUNC

# A string is the position of one of the call's own arguments. A number stands for itself.
FILE_CALLS: dict[str, tuple[str | int, ...]] = {
    "openat": ("open", *"0123"),
    "open": ("open", HERE, *"012"),
    "creat": ("open", HERE, "0", _CREATE, "1"),
    "execve": ("execute", HERE, "0"),
    "execveat": ("execute", *"01"),
    "mkdirat": ("make_folder", *"012"),
    "mkdir": ("make_folder", HERE, *"01"),
    "mknodat": ("make_node", *"012"),
    "mknod": ("make_node", HERE, *"01"),
    "symlinkat": ("make_symlink", *"012"),
    "symlink": ("make_symlink", "0", HERE, "1"),
    "linkat": ("link", *"01234"),
    "link": ("link", HERE, "0", HERE, "1", 0),
    "unlinkat": ("remove", *"012"),
    "unlink": ("remove", HERE, "0", 0),
    "rmdir": ("remove", HERE, "0", REMOVE_FOLDER),
    "renameat2": ("rename", *"01234"),
    "renameat": ("rename", *"0123", 0),
    "rename": ("rename", HERE, "0", HERE, "1", 0),
    "truncate": ("truncate", HERE, *"01"),
    "fchmodat": ("change_mode", *"012"),
    "fchmod": ("change_mode", "0", 0, "1"),
    "chmod": ("change_mode", HERE, *"01"),
    "fchownat": ("change_details", *"014"),
    "fchown": ("change_details", "0", 0, 0),
    "chown": ("change_details", HERE, "0", 0),
    "lchown": ("change_details", HERE, "0", NO_FOLLOW),
    "utimensat": ("change_details", *"013"),
    "futimesat": ("change_details", *"01", 0),
    "utimes": ("change_details", HERE, "0", 0),
    "utime": ("change_details", HERE, "0", 0),
    "setxattr": ("change_attributes", HERE, "0", 0),
    "lsetxattr": ("change_attributes", HERE, "0", NO_FOLLOW),
    "fsetxattr": ("change_attributes", "0", 0, 0),
    "removexattr": ("change_attributes", HERE, "0", 0),
    "lremovexattr": ("change_attributes", HERE, "0", NO_FOLLOW),
    "fremovexattr": ("change_attributes", "0", 0, 0),
}
NETWORK_CALLS: dict[str, tuple[str | int, ...]] = {
    "socket": ("socket", *"01"),
    "socketpair": ("socket", *"01"),
    "connect": ("connect", *"12"),
    "sendto": ("send_to", *"45"),
    "bind": ("bind", *"12"),
    "listen": ("listen", "0"),
    **dict.fromkeys(("kill", "tkill", "tgkill", "prlimit64"), ("reach_process", "0")),
    **dict.fromkeys(("rt_sigqueueinfo", "rt_tgsigqueueinfo"), ("reach_process", "0")),
    **dict.fromkeys(("chroot", "mount", "setgroups", "umount2"), ("privileged",)),
    **dict.fromkeys(("add_key", "keyctl", "request_key", "pidfd_send_signal"), ("host_only",)),
    **dict.fromkeys(("mq_open", "mq_unlink", "msgctl", "msgrcv", "msgsnd"), ("host_only",)),
    **dict.fromkeys(("semctl", "semop", "semtimedop", "shmat", "shmctl"), ("host_only",)),
}
