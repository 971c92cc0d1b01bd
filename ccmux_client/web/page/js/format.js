// Times and sentences.

const MAX_NAMED = 3;

export function duration(seconds) {
  const minutes = Math.floor(Math.max(0, seconds) / 60);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

export function clockTime(milliseconds) {
  return new Date(milliseconds).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
}

/** The server's messages are written to follow `ccmux: `. */
export function sentence(message) {
  return message.replace(/^(?!ccmux)./, (letter) => letter.toUpperCase()).replace(/(?<![.?!…])$/, ".");
}

export function named(names) {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
