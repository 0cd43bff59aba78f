"""A WSGI application whose requests never end. Under gevent, each waits in a greenlet."""
import socket
import time


def app(environ, start_response):
    if environ["PATH_INFO"] == "/sleep":
        time.sleep(1000)
    ours, theirs = socket.socketpair()
    return [ours.recv(1)]
