#!/bin/sh
# Installs or upgrades the daemon, from a checkout or an offline bundle. Settings are never replaced.
# DESTDIR stages the files under another root, and leaves the running system alone.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
root=${DESTDIR:-}
venv=$root/opt/pavescout

if [ -z "$root" ] && [ "$(id -u)" != 0 ]; then
    echo "Installing a service needs root. Run this with sudo." >&2
    exit 1
fi

umask 022
is_jetson() { [ -e /etc/nv_tegra_release ]; }
if [ -d "$here/wheels" ]; then
    package=$(echo "$here"/wheels/pavescout-*.whl)
    python_version=$(cat "$here/.python-version")
    set -- --quiet --no-index --find-links "$here/wheels"
else
    package=$here/..
    python_version=$(cat "$package/.python-version")
    set -- --quiet
fi
sh "$here/create-venv.sh" "$python_version" "$venv"
if is_jetson; then
    "$venv/bin/pip" install "$@" "${package}[export]"
    # TensorRT's bindings come only from JetPack. Its other packages stay hidden, since our
    # dependencies import pandas if they see it, and Ubuntu's fails under a newer NumPy.
    if tensorrt=$("${PYTHON:-/usr/bin/python3}" -c 'import tensorrt; print(*tensorrt.__path__)'); then
        ln -sf "$tensorrt" "$venv"/lib/python3.*/site-packages/
    fi
    PATH=/usr/local/cuda/bin:$PATH "$venv/bin/pip" install "$@" pycuda ||
        echo "pycuda did not install, so TensorRT cannot run. See docs/jetson.md." >&2
else
    "$venv/bin/pip" install "$@" "$package"
fi
# pip would keep an older build that has the same version number.
"$venv/bin/pip" install "$@" --force-reinstall --no-deps "$package"

install -D -m 644 "$here/pavescout.service" "$root/etc/systemd/system/pavescout.service"
install -D -m 644 "$here/pavescout.sysusers" "$root/etc/sysusers.d/pavescout.conf"
install -D -m 644 "$here/pavescout.tmpfiles" "$root/etc/tmpfiles.d/pavescout.conf"
for file in pavescout.env settings.toml; do
    [ -e "$root/etc/pavescout/$file" ] || install -D -m 644 "$here/$file" "$root/etc/pavescout/$file"
done

if [ -z "$root" ]; then
    systemd-sysusers pavescout.conf
    systemd-tmpfiles --create pavescout.conf
    systemctl daemon-reload
    systemctl enable pavescout
    if is_jetson; then
        (cd / && runuser -u pavescout -- "$venv/bin/pavescout" export --settings /etc/pavescout/settings.toml) ||
            echo "No engines were built, so surveys will be slow. See docs/jetson.md." >&2
    fi
fi
echo "Installed. Edit /etc/pavescout/pavescout.env, then: sudo systemctl restart pavescout"
