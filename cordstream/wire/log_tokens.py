"""Finding the fields in lines of access logs. docs/architecture.md says why no regex does it."""

from cordstream.compiled import Array, inline, kernel, subroutine

CLIENT, FORWARDED, LOGIN, TIME, REQUEST, STATUS, REFERRER, AGENT = range(8)
_SPACE, _TAB, _QUOTE, _BACKSLASH, _OPEN, _CLOSE, _DASH, _SLASH, _COLON, _DOT = b' \t"\\[]-/:.'
MOST_TOKENS = 64


@subroutine
def _tokenise(data: Array, at: int, end: int, separator: int, starts: Array, ends: Array) -> int:
    """A line's first words, and texts in quotes or square brackets. Returns how many it has."""
    count = 0
    while count < len(starts):
        while at < end and data[at] == _SPACE:
            at += 1
        if at >= end:
            break
        stop = _QUOTE if data[at] == _QUOTE else separator
        stop = _CLOSE if _opens_time(data, at, end) else stop
        starts[count] = at = at + (stop != separator)
        while at < end and data[at] != stop:
            at += 2 if data[at] == _BACKSLASH else 1
        ends[count], at, count = min(at, end), at + 1, count + 1
        at += stop != separator and at < end and data[at] == separator
    return count


@inline
def _opens_time(data: Array, at: int, end: int) -> bool:
    return bool(data[at] == _OPEN and at + 3 < end and data[at + 3] == _SLASH)


@kernel
def find_cells(
    data: Array, lines: Array, lengths: Array, starts: Array, sizes: Array, widths: Array
) -> None:
    for line in range(len(lines)):
        start, end, separator = lines[line], lines[line] + lengths[line], _SPACE
        for at in range(start, min(start + 40, end)):
            separator = _TAB if data[at] == _TAB else separator
        widths[line] = _tokenise(data, start, end, separator, starts[line], sizes[line])
        for cell in range(widths[line]):
            sizes[line, cell] -= starts[line, cell]


@inline
def _is_bare_address(data: Array, start: int, end: int) -> bool:
    """Whether it is an address, or a list of them, rather than a host's name or one with a port."""
    colons = letters = 0
    for at in range(start, end):
        colons, letters = colons + (data[at] == _COLON), letters + (data[at] > _COLON)
        if data[at] == ord(","):
            return True
    return colons > 1 or colons + letters == 0


@inline
def _before_port(data: Array, start: int, end: int) -> int:
    while end > start and data[end - 1] != _COLON:
        end -= 1
    return max(end - 1, start)


@kernel
def find_fields(
    data: Array, lines: Array, lengths: Array, scratch: Array, starts: Array, sizes: Array
) -> None:
    """The formats are told apart by where the time in brackets and the quoted request are."""
    first, last = scratch[0], scratch[1]
    for line in range(len(lines)):
        count = _tokenise(data, lines[line], lines[line] + lengths[line], _SPACE, first, last)
        time, request = -1, 2
        while request < count and (data[first[request] - 1] != _QUOTE or request < 3):
            request += 1
        for token in range(1, min(request, count)):
            time = token if data[first[token] - 1] == _OPEN else time
        if request >= count or (time < 0 and request < 11):
            continue
        combined = time == request - 1
        if combined:
            client, status, agent = 0, request + 1, request + 4
        elif time > 0:  # HAProxy
            client, status, agent = time - 1, time + 4, count
        else:  # AWS
            time, client, status, agent = request - 11, request - 9, request - 4, request + 1
        spans = first, last, count, starts[:, line], sizes[:, line]
        _take(TIME, time, spans)
        _take(REQUEST, request, spans)
        _take(STATUS, status, spans)
        _take(AGENT, agent, spans)
        sizes[STATUS, line] *= _is_status(data, starts[STATUS, line], sizes[STATUS, line])
        if combined:
            _take(REFERRER, request + 3, spans)
            _find_senders(data, first, last, time, count, starts[:, line], sizes[:, line])
        else:
            _take(CLIENT, client, spans)
            sizes[CLIENT, line] = _before_port(data, first[client], last[client]) - first[client]


@inline
def _take(field: int, token: int, spans: tuple[Array, Array, int, Array, Array]) -> None:
    first, last, count, starts, sizes = spans
    if token < count:
        starts[field], sizes[field] = first[token], last[token] - first[token]


@inline
def _is_status(data: Array, start: int, size: int) -> bool:
    """A load balancer writes `-` or `-1` where it sent no answer."""
    return bool(
        size and (data[start] == _DASH or (size == 3 and ord("0") <= data[start] <= ord("9")))
    )


@subroutine
def _find_senders(
    data: Array, first: Array, last: Array, time: int, count: int, starts: Array, sizes: Array
) -> None:
    """Before the time come a host perhaps, some addresses, an unused field, and a login."""
    unused = max(time - 2, 1)
    for token in range(time - 2, 0, -1):
        unused = (
            token if last[token] - first[token] == 1 and data[first[token]] == _DASH else unused
        )
    named = int(unused > 1 and not _is_bare_address(data, first[0], last[0]))
    starts[CLIENT], sizes[CLIENT] = first[named], last[unused - 1] - first[named]
    if unused + 1 < time:
        starts[LOGIN], sizes[LOGIN] = first[unused + 1], last[time - 1] - first[unused + 1]
    # After the agent, the first text that starts like an address is a list of forwarded ones.
    for token in range(time + 6, count):
        if _starts_like_address(data, first[token], last[token]):
            end = token
            while end + 1 < count and data[last[end] - 1] == ord(","):
                end += 1
            starts[FORWARDED], sizes[FORWARDED] = first[token], last[end] - first[token]
            break


@inline
def _starts_like_address(data: Array, start: int, end: int) -> bool:
    """An address with a port counts only in a list: alone, it is that of an upstream server."""
    dots = colons = 0
    for at in range(start, end):
        if data[at] == ord(","):
            return bool(dots == 3 or colons > 1 or data[start] == ord("u"))  # or `unknown`
        dots, colons = dots + (data[at] == _DOT), colons + (data[at] == _COLON)
        if data[at] == _SLASH or data[at] == _DASH:
            return False
    return colons > 1 or (dots == 3 and colons == 0 and data[end - 1] <= ord("9"))
