"""Live cameras and network streams: always the newest frames, and never giving up."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import av
from av.container import InputContainer

from ommatidia.errors import InputError
from ommatidia.media.addresses import camera_address, is_url, safe_name
from ommatidia.media.clocks import ARRIVAL, STAMPS, Clock, SteadyClock, Timeline
from ommatidia.media.conversion import Converter
from ommatidia.media.decoder import Decoder, Gap, Packet
from ommatidia.media.frames import Damage, Reduction
from ommatidia.media.pairing import nearest
from ommatidia.media.source import Report, Shot, Shots
from ommatidia.media.video import ANY_TAGS, has_stamps, video_stream

TIMEOUT_S = 5.0
RETRY_S = 0.5
POLL_S = 0.002
# A camera has dropped out after three of its periods of silence, but no sooner than this.
DROP_OUT_S = 0.3
# A stamp that leaps this far ahead of its arrival is of a new clock.
_LEAP_S = 10.0
# The quickest arrival of this many frames relates a camera's clock to ours.
_FRAMES_FOR_LAG = 128
_NETWORK_OPTIONS = {"analyzeduration": "1000000"}  # microseconds
_RTSP_OPTIONS = _NETWORK_OPTIONS | {"rtsp_flags": "prefer_tcp"}

_log = logging.getLogger(__name__)


def connect(text: str, rate_hz: float | None = None) -> InputContainer:
    """Open a URL or a camera, for the caller to close."""
    network = text, None, _RTSP_OPTIONS if text.lower().startswith("rtsp") else _NETWORK_OPTIONS
    address, driver, options = network if is_url(text) else camera_address(text, rate_hz=rate_hz)
    try:
        # As plain `options` they would reach the decoder too, and replace the true size.
        container = av.open(
            address, "r", driver, container_options=options, timeout=TIMEOUT_S, **ANY_TAGS
        )
        if not (driver and (cause := _substitutes(container, options))):
            return container
        container.close()
    except av.ExitError:
        cause = f"no answer in {TIMEOUT_S:g} s"
    except av.FFmpegError as error:
        cause = str(error.strerror)
    # Raised out here because FFmpeg's error holds the address, password and all.
    name = safe_name(text)
    hint = "; write / ? # @ in a password as %2F %3F %23 %40" if name.endswith("…") else ""
    raise InputError(f"{name}: cannot open the {'camera' if driver else 'stream'}: {cause}{hint}")


def _substitutes(camera: InputContainer, asked: dict[str, str]) -> str:
    """A driver that lacks a size, a rate or a format gives another, and FFmpeg lets it."""
    stream = camera.streams.video[0]
    context, rate = stream.codec_context, float(stream.average_rate or 0)
    size = f"{context.width}x{context.height}"
    format = context.pix_fmt if context.name in ("rawvideo", "wrapped_avframe") else context.name
    checks_rate = rate and "framerate" in asked and camera.format.name != "avfoundation"
    if (
        asked.get("video_size", size) == size
        and asked.get("input_format", format) == format
        and not (checks_rate and abs(float(asked["framerate"]) / rate - 1) > 0.02)
    ):
        return ""
    return (
        f"it gives {size},{rate:.3g}fps,{format} in place of what was asked; on Linux, "
        "`v4l2-ctl --list-formats-ext` lists what it has"
    )


def live_clock(container: InputContainer) -> Clock:
    return STAMPS if has_stamps(container) else ARRIVAL


class Receiver:
    """Keeps the last few shots of each live camera, and puts them on one clock.

    It takes over `containers`, the open connections to `texts`, and closes them.
    """

    def __init__(
        self,
        texts: Sequence[str],
        containers: Sequence[InputContainer],
        report: Report,
        rate_hz: float | None = None,
    ) -> None:
        self.rate_hz = rate_hz
        self.report = report
        self.changed = threading.Condition()
        self.closed = threading.Event()
        self._start_s = time.monotonic()
        self.cameras = [LiveCamera(*each, self) for each in zip(texts, containers, strict=True)]

    def now_s(self) -> float:
        """Seconds since the receiver was made."""
        return time.monotonic() - self._start_s

    def __iter__(self) -> Iterator[Shots]:
        """The newest shot of the first running camera with the others' nearest, as they come.

        That camera's clock gives the times, so its steps stay exact while it leads.
        """
        time_s, lead, ahead_s, shift_s = -1.0, None, 0.0, 0.0
        with self.changed:  # Give every camera the chance to be in the first moment.
            self.changed.wait_for(lambda: all(camera.shots for camera in self.cameras), TIMEOUT_S)
        while not self.closed.is_set():
            with self.changed:
                for camera in self.cameras:
                    if camera.failure:
                        raise camera.failure
                recent = [camera.recent(self.now_s()) for camera in self.cameras]
                first = next((index for index, shots in enumerate(recent) if shots), None)
                if first is not None:
                    lags_s = [camera.lag_s for camera in self.cameras]
                    if lead not in (None, first):
                        shift_s = lags_s[first] + ahead_s
                    lead, ahead_s = first, shift_s - lags_s[first]
                if first is None or recent[first][-1].time_s + shift_s <= time_s:
                    self.changed.wait(DROP_OUT_S)
                    continue
            time_s = recent[first][-1].time_s + shift_s
            shifts_s = [shift_s + (lag_s - lags_s[first]) for lag_s in lags_s]
            yield tuple(
                nearest((replace(s, time_s=s.time_s + by_s) for s in shots[::-1]), time_s, math.inf)
                for shots, by_s in zip(recent, shifts_s, strict=True)
            )

    def close(self) -> None:
        """Stop receiving. A thread that waits on a silent camera ends at its time-out."""
        self.closed.set()
        for camera in self.cameras:
            camera.thread.join(DROP_OUT_S)


class LiveCamera:
    """Reads one camera on a thread of its own, so that nothing queues up in the connection."""

    def __init__(self, text: str, container: InputContainer, receiver: Receiver) -> None:
        self.name = safe_name(text)
        self.shots: deque[Shot] = deque(maxlen=3)
        self.failure: Exception | None = None
        self._text = text
        self._receiver = receiver
        self._stretch = 0
        self._timeline = Timeline()
        self._heard_s = 0.0
        self._lags_s: deque[float] = deque(maxlen=_FRAMES_FOR_LAG)
        self._reduction: Reduction | None = None
        self.thread = threading.Thread(target=self._run, args=[container], daemon=True)
        self.thread.start()

    def shrink(self, reduction: Reduction) -> None:
        """As `Converter.shrink`, for this connection and all later ones."""
        self._reduction = reduction

    @property
    def lag_s(self) -> float:
        """What its shots' times lack to be those of their arrival, had nothing held them up."""
        return min(self._lags_s, default=0.0)

    def recent(self, now_s: float) -> Sequence[Shot]:
        """The last few shots, or none if the camera has dropped out."""
        period_s = min((b.time_s - a.time_s for a, b in pairwise(self.shots)), default=DROP_OUT_S)
        patience_s = min(max(3 * period_s, DROP_OUT_S), TIMEOUT_S)
        running = self.shots and now_s - self._heard_s <= patience_s
        return list(self.shots) if running else []

    def _run(self, container: InputContainer | None) -> None:
        try:
            while container:
                with container, suppress(av.FFmpegError, InputError):
                    self._receive(container)
                self._timeline = Timeline()
                container = self._reconnect()
        except Exception as error:
            self.failure = error

    def _reconnect(self) -> InputContainer | None:
        if not self._receiver.closed.is_set():
            _log.warning("%s: connection lost; trying again", self.name)
        while not self._receiver.closed.wait(RETRY_S):
            with suppress(InputError):
                return connect(self._text, self._receiver.rate_hz)
        return None

    def _receive(self, container: InputContainer) -> None:
        """Where even decoding cannot keep up, jump to each new key frame."""
        stream = video_stream(container, self.name)
        converter = Converter.of_stream(stream, self.name)
        converter.shrink(lambda framing: self._reduction(framing) if self._reduction else 1)
        decoder = Decoder(stream, 1, converter.half_jpeg)  # More threads would hold frames back.
        tick_s, steady = float(stream.time_base or 0) * has_stamps(container), SteadyClock()
        waiting: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1) as worker:
            for packet in _packets(container, stream):
                arrival_s = self._receiver.now_s()
                while waiting and waiting[0].done():
                    waiting.popleft().result()
                closed = self._receiver.closed.is_set()
                if packet.is_keyframe or closed:
                    while waiting and waiting[-1].cancel():
                        waiting.pop()
                if closed:
                    return
                timing = arrival_s, 0.0 if tick_s else steady(arrival_s), tick_s
                waiting.append(worker.submit(self._decode, decoder, converter, packet, *timing))

    def _decode(
        self,
        decoder: Decoder,
        converter: Converter,
        packet: Packet,
        arrival_s: float,
        fitted_s: float | None,
        tick_s: float,
    ) -> None:
        """Pictures have their own stamps, in ticks, or else the newest takes the fitted one."""
        pictures = list(decoder.decode(packet))
        for picture in pictures:
            time_s = arrival_s - (self._lags_s[-1] if self._lags_s else 0)
            if isinstance(picture, Gap):
                self._stretch += 1
                if picture.is_new:
                    self._receiver.report(Damage(self.name, "damaged video", time_s))
                continue
            if tick_s and picture.pts is not None:
                stamp_s = picture.pts * tick_s
            elif fitted_s is not None and picture is pictures[-1]:
                stamp_s = fitted_s
            else:
                continue
            time_s, goes_on = self._timeline(stamp_s, time_s, _LEAP_S)
            self._stretch += not goes_on
            with self._receiver.changed:
                self.shots.append(converter.shot(picture, time_s, self._stretch))
                self._heard_s = self._receiver.now_s()
                self._lags_s.append(arrival_s - time_s)
                self._receiver.changed.notify_all()


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    """A stream's packets, until it ends or falls silent.

    Between frames a macOS camera says "try again", where other sources wait.
    """
    heard_s = time.monotonic()
    while time.monotonic() - heard_s < TIMEOUT_S:
        try:
            for packet in container.demux(stream):
                yield packet
                heard_s = time.monotonic()
            return
        except BlockingIOError:
            time.sleep(POLL_S)
