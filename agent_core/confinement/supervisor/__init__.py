"""The process that runs beside each command on Linux, and decides its system calls.

Landlock lets the command read what its rules allow, and write nothing but devices. A seccomp filter
hands its other calls to this process, which checks them, makes the changes to files itself, and
logs what happened. So no race inside the command can turn a checked write into another.

It starts with every command, so these modules import only the lightest of the standard library.
"""
