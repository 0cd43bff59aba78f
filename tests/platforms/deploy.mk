# The examples of docs/examples, under the programs that they are for. Both goals need root.
#
#   make test-podman     both Dockerfiles and the pod, with the tarball
#   make test-systemd    the drop-in, with the .deb, in a virtual machine

DEPLOY_ROOT = $(CACHE)/roots/$(@:test-%=%)-$(DEPLOY_SUITE)
DEPLOY_PYTEST = DEBIAN_ROOT=$(DEPLOY_ROOT) PYTHONPATH=tests/e2e $(PYTEST) \
	-c tests/e2e/pytest.ini --rootdir=. -p conftest

.PHONY: test-podman test-systemd

# Debian 12's podman can't start a pod without cgroups.
test-podman: DEPLOY_SUITE = trixie
test-podman: dist
	tests/platforms/debian-root $(DEPLOY_ROOT) $(DEPLOY_SUITE) podman crun catatonit nftables
	$(DEPLOY_PYTEST) tests/platforms/test_podman.py $(TESTS)

# The .deb needs a libc as new as this machine's.
test-systemd: DEPLOY_SUITE = $(shell sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
test-systemd: deb
	tests/platforms/debian-root $(DEPLOY_ROOT) $(DEPLOY_SUITE) systemd-sysv udev \
		linux-image-cloud-amd64 redis-server nginx-light curl
	$(DEPLOY_PYTEST) tests/platforms/test_systemd.py $(TESTS)
