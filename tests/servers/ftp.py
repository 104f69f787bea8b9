"""Real FTP servers: vsftpd, which has no MLSD, Pure-FTPd, and pyftpdlib, which tests can bend."""

import logging
import os
import secrets
import subprocess
import threading

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from tests.servers import certificates, debian
from tests.servers.loopback import Daemon, Server, shared

logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
_PURE_HASH = "$5$tests$h/raKQxkrP0gO3KG9G5FlF/3pa0SjlvbXJ0hITqzKK5"


def open_site(kind, servers, folder):
    server_class = {"vsftpd": Vsftpd, "pyftpdlib": Pyftpdlib}[kind]
    return shared(server_class, servers, folder.parent).site(folder.name)


class FtpServer(Server):
    def __init__(self, folder, tls, anonymous, certificate):
        super().__init__(folder)
        self.tls, self.anonymous = tls, anonymous
        self.certificate = certificate or certificates.issue(self.private)
        self.password = secrets.token_hex(8)
        self.options = {"type": "ftp", "host": "127.0.0.1", "port": str(self.port), "tls": tls}
        if tls != "none":
            self.options["ca_file"] = str(self.certificate.ca_file)
        if not anonymous:
            self.options |= {"user": "ftp", "password": self.password}


class Vsftpd(FtpServer, Daemon):
    """A vsftpd server. `settings` are lines of vsftpd.conf.

    Without root, vsftpd has only its anonymous account and no chroot. So that account gets a
    password, or else may only read what everyone may.
    """

    def __init__(self, folder, *, tls="explicit", anonymous=False, certificate=None, **settings):
        super().__init__(folder, tls, anonymous, certificate)
        (self.private / "passwords").write_text(self.password + "\n")
        self.settings = {
            "listen": True,
            "listen_address": "127.0.0.1",
            "listen_port": self.port,
            "background": False,
            "run_as_launching_user": True,
            "seccomp_sandbox": False,
            "max_per_ip": 0,
            "delay_failed_login": 0,
            "anonymous_enable": True,
            "ftp_username": "nobody",
            "anon_root": self.folder,
            "secure_email_list_enable": not anonymous,
            "email_password_file": self.private / "passwords",
            "anon_world_readable_only": anonymous,
            "write_enable": not anonymous,
            "anon_upload_enable": True,
            "anon_mkdir_write_enable": True,
            "anon_other_write_enable": True,
            "anon_umask": "022",
            "ssl_enable": tls != "none",
            "implicit_ssl": tls == "implicit",
            "allow_anon_ssl": True,
            "force_anon_logins_ssl": tls != "none",
            "force_anon_data_ssl": tls != "none",
            "require_ssl_reuse": True,
            "strict_ssl_read_eof": True,
            "ssl_ciphers": "HIGH",
            "rsa_cert_file": self.certificate.cert_file,
            "rsa_private_key_file": self.certificate.key_file,
        } | settings

    def start(self):
        words = {"True": "YES", "False": "NO"}
        lines = (f"{key}={words.get(str(value), value)}\n" for key, value in self.settings.items())
        (self.private / "vsftpd.conf").write_text("".join(lines))
        program, environment = debian.program("vsftpd", "vsftpd")
        self.launch([program, self.private / "vsftpd.conf"], environment)


class PureFtpd(FtpServer, Daemon):
    """A Pure-FTPd server. `arguments` go to it, as in `PureFtpd(folder, "-L", "100:5")`.

    It must be root to confine a login to its folder. Under uid_wrapper it only believes that it
    is, and has no chroot, so it behaves alike for every contributor.
    """

    def __init__(self, folder, *arguments):
        super().__init__(folder, "none", False, None)
        self.arguments = arguments

    def start(self):
        program, environment = debian.program("pure-ftpd", "pure-ftpd")
        wrapper = next(debian.unpack("libuid-wrapper").glob("usr/lib/**/libuid_wrapper.so"))
        environment |= {"LD_PRELOAD": str(wrapper), "UID_WRAPPER": "1", "UID_WRAPPER_ROOT": "1"}
        pure_pw, database = debian.program("pure-pw", "pure-ftpd")[0], self.private / "users.pdb"
        account = f"partner:{_PURE_HASH}:4242:4242::{self.folder}::::::::::::\n"
        (self.private / "users").write_text(account)
        make = [pure_pw, "mkdb", database, "-f", self.private / "users"]
        subprocess.run(make, env=os.environ | environment, check=True)
        self.options |= {"user": "partner", "password": "correct horse"}
        usual = ["-S", f"127.0.0.1,{self.port}", "-l", f"puredb:{database}", "-E", "-H"]
        quiet = ["-f", "none", "-g", self.private / "pid"]
        self.launch([program, *usual, *quiet, *self.arguments], environment)


class _StayingFS(AbstractedFS):
    def chdir(self, path):
        """Change only this session's folder. The original would change the test process's."""
        os.stat(os.path.join(path, "."))
        self.cwd = self.fs2ftp(path)


class Pyftpdlib(FtpServer):
    """A pyftpdlib server in a thread. `without` names commands that it does not know.

    `commands` has every line received. `script` maps a command to the reply to give in its place,
    or to a function of the session, the argument and a call that carries on as usual.
    `attributes` are set on pyftpdlib's handler.
    """

    def __init__(
        self, folder, *, tls="none", anonymous=False, certificate=None, without=(), **attributes
    ):
        super().__init__(folder, tls, anonymous, certificate)
        self.commands, self.script = [], {}
        self._thread = None
        self._handler = self._make_handler(without)
        for name, value in attributes.items():
            setattr(self._handler, name, value)

    def _make_handler(self, without):
        server, base = self, FTPHandler if self.tls == "none" else TLS_FTPHandler

        class Handler(base):
            authorizer = DummyAuthorizer()
            abstracted_fs = _StayingFS
            proto_cmds = {name: how for name, how in base.proto_cmds.items() if name not in without}
            certfile, keyfile = map(str, server.certificate[1:])
            tls_control_required = tls_data_required = True
            unicode_errors = "surrogateescape"
            auth_failed_timeout = 0.001

            def pre_process_command(self, line, command, argument):
                def carry_on():
                    base.pre_process_command(self, line, command, argument)

                server.commands.append(line)
                action = server.script.get(command)
                if isinstance(action, str):
                    self.respond(action)
                elif action:
                    action(self, argument, carry_on)
                else:
                    carry_on()

        if self.anonymous:
            Handler.authorizer.add_anonymous(str(self.folder))
        else:
            Handler.authorizer.add_user("ftp", self.password, str(self.folder), perm="elradfmwMT")
        return Handler

    def add_user(self, name, home):
        """Add a user with the usual password, who is confined to that subfolder."""
        (folder := self.folder / home).mkdir(exist_ok=True)
        self._handler.authorizer.add_user(name, self.password, str(folder), perm="elradfmwMT")

    def start(self):
        server = FTPServer(("127.0.0.1", self.port), self._handler, IOLoop())
        stopping = self._stopping = threading.Event()

        def serve():
            while not stopping.is_set():
                server.ioloop.loop(0.02, blocking=False)
            server.close_all()

        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()

    def stop(self):
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._thread = None
