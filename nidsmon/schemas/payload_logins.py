"""Logins, and what follows them, in FTP and in terminal sessions (telnet and rlogin).

NSL-KDD's own rules were never published. These follow its columns' descriptions, and what its rows show.
"""

from enum import IntEnum

from nidsmon.compiled import Row, inline
from nidsmon.compiled.bytes import byte
from nidsmon.schemas.payload_session import (
    CARRIAGE_RETURN,
    CLIENT,
    LINE_FEED,
    SPACE,
    Account,
    Stream,
    Text,
    add_to_line,
    after,
    contains,
    gather_line,
    is_digit,
    leading_number,
    line_so_far,
    starts_with,
    starts_with_word,
    take_line,
    trimmed,
    words,
)

ACCESS_FILES = words("passwd", "shadow", ".rhosts", "hosts.equiv", "sudoers", "authorized_keys")
_GUESTS, _PRIVILEGED = words("guest", "anonymous", "visitor", "ftp"), words("root", "adm")
_SYSTEM_FOLDERS = words("/etc", "/bin", "/sbin", "/usr", "/var", "/dev", "/root", "/proc")

_USER, _PASSWORD, _CHANGE_FOLDER = words("user"), words("pass"), words("cwd")
_UPLOADS, _DOWNLOADS = words("stor", "stou", "appe"), words("retr", "list", "nlst")
_DATA_PORT, _EXTENDED_DATA_PORT = words("port ", "227 "), words("eprt ", "229 ")
_LOGGED_IN, _NOT_LOGGED_IN, _PROTECTED = words("230"), words("530 "), words("234 ")

_USER_PROMPTS, _PASSWORD_PROMPT = words("login:", "username:"), words("password:")
_WELCOME, _REFUSALS = words("last login"), words("login incorrect", "login failed", "login invalid")
_NOT_FOUND = words("not found")
_CD, _SU, _LOCAL_PROGRAM = words("cd"), words("su"), words("./")
_COMPILERS, _COPIERS, _REDIRECTION = words("cc", "gcc", "g++", "clang", "make"), words("cp", "mv", "touch"), words(">")
_SHELLS = words("sh", "bash", "csh", "tcsh", "ksh", "zsh", "/bin/sh", "/bin/bash", "/bin/csh")
_ROOT_SIGN, _USER_SIGNS = ord("#"), tuple(b"$%>")
_ERASERS = (0x08, 0x7F)
_END_OF_PARAMETERS, _PARAMETERS, _WILL, _IAC = 240, 250, 251, 255  # RFC 854.


class _Awaits(IntEnum):
    NOTHING = 0
    USER = 1
    PASSWORD = 2
    VERDICT = 3


class _Telnet(IntEnum):
    TEXT = 0
    COMMAND = 1
    OPTION = 2
    PARAMETERS = 3
    COMMAND_IN_PARAMETERS = 4


@inline
def _name_account(stream: Stream, name: Text) -> None:
    found = stream.found
    if starts_with_word(name, _GUESTS):
        found.account = Account.GUEST.value
    else:
        found.account = (Account.PRIVILEGED if starts_with_word(name, _PRIVILEGED) else Account.ORDINARY).value
    found.asks_login, found.logged_in, stream.session.awaits = True, False, _Awaits.VERDICT.value


@inline
def _admit(stream: Stream) -> None:
    found = stream.found
    found.hot += found.account == Account.GUEST and not found.logged_in
    found.logged_in, stream.session.awaits = True, _Awaits.NOTHING.value


@inline
def _refuse(stream: Stream) -> None:
    stream.found.num_failed_logins += 1
    stream.session.awaits = _Awaits.NOTHING.value


@inline
def _ftp_command(stream: Stream, line: Text) -> None:
    found, argument = stream.found, after(line, SPACE)
    is_upload = starts_with_word(line, _UPLOADS)
    if is_upload or starts_with_word(line, _DOWNLOADS):
        found.hot += is_upload or found.account == Account.GUEST
        found.num_file_creations += is_upload
        found.num_access_files += contains(argument, ACCESS_FILES)
    elif starts_with_word(line, _USER):
        _name_account(stream, argument)
    elif starts_with_word(line, _PASSWORD):
        found.gave_password = found.account != Account.NONE
        stream.session.awaits = _Awaits.VERDICT.value
    elif starts_with_word(line, _CHANGE_FOLDER):
        found.hot += starts_with(argument, _SYSTEM_FOLDERS)


@inline
def _ftp_reply(stream: Stream, line: Text) -> None:
    if starts_with(line, _LOGGED_IN):
        _admit(stream)
    elif starts_with(line, _NOT_LOGGED_IN) and stream.session.awaits == _Awaits.VERDICT:
        _refuse(stream)
    elif starts_with(line, _PROTECTED):
        stream.session.is_done = True


@inline
def _last_number(line: Text) -> tuple[int, Text]:
    """And what comes before it."""
    at = line.end
    while at > line.at and not is_digit(byte(line.data, at - 1)):
        at -= 1
    while at > line.at and is_digit(byte(line.data, at - 1)):
        at -= 1
    return leading_number(Text(line.data, at, line.end), 10), Text(line.data, line.at, at)


@inline
def end_ftp_line(stream: Stream) -> int:
    """Returns the port at which the sender now awaits a data connection, or 0."""
    line = take_line(stream)
    if stream.side == CLIENT:
        _ftp_command(stream, line)
    else:
        _ftp_reply(stream, line)
    low, before = _last_number(line)
    if starts_with(line, _DATA_PORT):
        return (_last_number(before)[0] << 8 | low) & 0xFFFF
    return low & 0xFFFF if starts_with(line, _EXTENDED_DATA_PORT) else 0


@inline
def read_ftp(stream: Stream, text: Text) -> int:
    """Returns the last data port that the text announces, or 0."""
    at, port = text.at, 0
    while at < text.end:
        at = gather_line(stream, Text(text.data, at, text.end)) + 1
        if at <= text.end:
            port = end_ftp_line(stream) or port
    return port


@inline
def _shell_command(found: Row, line: Text) -> None:
    compiles = starts_with_word(line, _COMPILERS)
    enters_system = starts_with_word(line, _CD) and starts_with(after(line, SPACE), _SYSTEM_FOLDERS)
    found.hot += compiles or enters_system or starts_with(line, _LOCAL_PROGRAM)
    found.num_file_creations += compiles or starts_with_word(line, _COPIERS) or contains(line, _REDIRECTION)
    found.su_attempted += starts_with_word(line, _SU)
    found.num_shells += starts_with_word(line, _SHELLS)
    found.num_access_files += contains(line, ACCESS_FILES)


@inline
def end_terminal_line(stream: Stream) -> None:
    session, found, line = stream.session, stream.found, take_line(stream)
    if stream.side != CLIENT:
        session.saw_prompt = False
        if not found.logged_in and contains(line, _REFUSALS):
            _refuse(stream)
        elif starts_with(line, _WELCOME):
            _admit(stream)
        found.num_compromised += contains(line, _NOT_FOUND)
    elif line.at == line.end:
        return
    elif session.awaits == _Awaits.USER:
        _name_account(stream, line)
    elif session.awaits == _Awaits.PASSWORD:
        session.awaits = _Awaits.VERDICT.value
    else:
        _shell_command(found, line)


@inline
def _look_for_prompt(stream: Stream) -> None:
    """A prompt is an unfinished line at which the server stops."""
    session, found, line = stream.session, stream.found, line_so_far(stream)
    shown = trimmed(line)
    if session.saw_prompt or shown.at == shown.end or starts_with(shown, _WELCOME):
        return
    sign, is_spaced = byte(line.data, shown.end - 1), shown.end == line.end - 1
    is_rule = shown.end - shown.at > 1 and byte(line.data, shown.end - 2) == sign  # Such as ##### in a banner.
    if contains(shown, _PASSWORD_PROMPT):
        found.asks_login, session.awaits = True, _Awaits.PASSWORD.value
    elif not found.logged_in and contains(shown, _USER_PROMPTS):
        found.asks_login, session.awaits = True, _Awaits.USER.value
    elif is_spaced and not is_rule and (sign == _ROOT_SIGN or sign in _USER_SIGNS):
        found.num_root += sign == _ROOT_SIGN
        _admit(stream)
    else:
        return
    session.saw_prompt = True


@inline
def _after_command_byte(mode: int, code: int) -> _Telnet:
    if mode == _Telnet.TEXT:
        return _Telnet.COMMAND
    if mode == _Telnet.COMMAND:
        if code == _PARAMETERS:
            return _Telnet.PARAMETERS
        return _Telnet.OPTION if _WILL <= code < _IAC else _Telnet.TEXT
    if mode == _Telnet.PARAMETERS:
        return _Telnet.COMMAND_IN_PARAMETERS if code == _IAC else _Telnet.PARAMETERS
    return _Telnet.TEXT if mode == _Telnet.OPTION or code == _END_OF_PARAMETERS else _Telnet.PARAMETERS


@inline
def read_terminal(stream: Stream, text: Text) -> None:
    session, side = stream.session, stream.side
    for at in range(text.at, text.end):
        code = byte(text.data, at)
        if code == _IAC or session.mode[side] != _Telnet.TEXT:
            session.mode[side] = _after_command_byte(session.mode[side], code).value
        elif code in (LINE_FEED, CARRIAGE_RETURN, 0):  # NUL parts the fields that open an rlogin session.
            end_terminal_line(stream)
        elif code in _ERASERS:
            session.line_length[side] -= session.line_length[side] > 0
        elif code >= SPACE:
            add_to_line(stream, code)
    if side != CLIENT:
        _look_for_prompt(stream)


@inline
def skip_terminal(stream: Stream) -> None:
    end_terminal_line(stream)
    stream.session.mode[stream.side] = _Telnet.TEXT.value
