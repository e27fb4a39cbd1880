// Sounds, and raises a desktop notification, when something becomes critical.

const REPEAT_MS = 30_000;
// A browser lets a hidden tab ask for a frame only once a minute.
const LOST_AFTER_MS = 150_000;

function soundAlarms(silentMs) {
  const alarms = (page.alarms ??= startAlarms());
  const causes = { ...page.sounds?.causes };
  if (silentMs > LOST_AFTER_MS) {
    causes.stale = { level: 1, title: "STALE", text: "The server is down or out of reach.", repeats: true };
  }
  for (const [name, cause] of Object.entries(causes)) {
    if (cause.level <= (alarms.causes[name]?.level ?? 0)) continue;
    alarms.pending = true;
    notifyDesktop(name, cause);
  }
  alarms.causes = causes;
  const standing = Object.values(causes);
  const isDue = page.sounds?.repeat && performance.now() - alarms.sounded > REPEAT_MS;
  // A sound that the browser holds back stays pending for as long as its cause stands.
  alarms.pending = standing.some((cause) => alarms.pending || (isDue && cause.repeats));
  const canSound = alarms.audio.state === "running";
  if (alarms.pending && canSound) {
    beep(alarms.audio);
    Object.assign(alarms, { pending: false, sounded: performance.now() });
  }
  const canAsk = window.Notification?.permission === "default";
  document.documentElement.classList.toggle("rw-alarms-are-off", !canSound || canAsk);
}

function startAlarms() {
  const audio = new AudioContext();
  // A browser keeps a page silent until somebody has used it.
  for (const use of ["click", "keydown"]) addEventListener(use, () => audio.resume(), true);
  return { audio, causes: {}, pending: false, sounded: 0 };
}

// The beep lets the operator hear whether the volume is up.
function allowAlarms() {
  window.Notification?.requestPermission();
  page.alarms.audio.resume().then(() => beep(page.alarms.audio));
}

function beep(audio) {
  const [tone, volume] = [new OscillatorNode(audio, { frequency: 880 }), new GainNode(audio, { gain: 0 })];
  for (const start of [0, 0.3, 0.6]) {
    volume.gain.setTargetAtTime(0.4, audio.currentTime + start, 0.01);
    volume.gain.setTargetAtTime(0, audio.currentTime + start + 0.18, 0.01);
  }
  tone.connect(volume).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 1);
}

function notifyDesktop(name, cause) {
  if (window.Notification?.permission !== "granted") return;
  // With one tag for each cause, a storm or a second tab replaces the notification.
  const options = { body: cause.text, tag: `runwatch-${name}`, renotify: true, requireInteraction: true };
  try {
    new Notification(`${cause.title} · runwatch`, options).onclick = ({ target }) => {
      window.focus();
      if (cause.link) go(cause.link);
      target.close();
    };
  } catch {
    // Phones allow this only to a service worker, and the page must still be drawn.
  }
}
