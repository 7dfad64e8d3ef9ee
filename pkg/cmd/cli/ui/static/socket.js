// openSocket connects to a path of the page's own server.
export function openSocket(path) {
  const address = new URL(path, location.href);
  address.protocol = "ws:";
  address.hash = "";
  return new WebSocket(address);
}

// closeSocket closes a socket, which may be undefined, so that none of its handlers runs again.
export function closeSocket(socket) {
  if (!socket) return;
  socket.onopen = null;
  socket.onmessage = null;
  socket.onclose = null;
  socket.close();
}
