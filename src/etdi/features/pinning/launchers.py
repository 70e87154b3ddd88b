"""The options of each launcher that etdi can see through, by whether they take a value.

The tests compare these tables with the help of the launchers that are installed.
"""

from msgspec.structs import replace

from etdi.features.pinning.options import OptionSyntax


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Package runners

NPM = OptionSyntax(
    flags=names("""
        --all --allow-same-version --audit --bin-links --bypass-2fa --color --commit-hooks
        --dangerously-allow-all-scripts --description --dev --diff-ignore-all-space --diff-name-only --diff-no-prefix
        --diff-text --dry-run --engine-strict --expect-results --force --foreground-scripts --format-package-lock --fund
        --git-tag-version --global --global-style --if-present --ignore-scripts --include-staged
        --include-workspace-root --include-attestations --init-private --install-links --json --legacy-bundling
        --legacy-peer-deps --link --long --offline --omit-lockfile-registry-resolved --optional --package-lock
        --package-lock-only --parseable --allow-scripts-pending --allow-scripts-pin --prefer-dedupe --prefer-offline
        --prefer-online --production --progress --provenance --read-only --rebuild-bundle --save --save-bundle
        --save-dev --save-exact --save-optional --save-peer --save-prod --packages-all --shrinkwrap --sign-git-commit
        --sign-git-tag --strict-peer-deps --strict-allow-scripts --strict-ssl --timing --unicode --update-notifier
        --usage --version --versions --workspaces --workspaces-update --yes --quiet --silent --verbose --help --no
        --local --desc --porcelain --readonly --iwr --ws -ws -y -q -s -d -dd -ddd -f -g -a -l -n -p -h -v -S -B -D -E -O
        -P
    """),
    valued=names("""
        --_auth --access --allow-directory --allow-file --allow-git --allow-remote --allow-scripts --also --audit-level
        --auth-type --before --ca --cache --cache-max --cache-min --cafile --call --cert --cidr --cpu --depth --diff
        --diff-dst-prefix --diff-src-prefix --diff-unified --editor --expect-result-count --expires --fetch-retries
        --fetch-retry-factor --fetch-retry-maxtimeout --fetch-retry-mintimeout --fetch-timeout --git --globalconfig
        --heading --https-proxy --include --init-author-email --init-author-name --init-author-url --init-license
        --init-module --init-type --init-version --init.author.email --init.author.name --init.author.url --init.license
        --init.module --init.version --install-strategy --key --libc --local-address --location --lockfile-version
        --loglevel --logs-dir --logs-max --name --maxsockets --message --min-release-age --min-release-age-exclude
        --node-gyp --node-options --noproxy --omit --only --orgs --os --otp --package --pack-destination --packages
        --prefix --preid --provenance-file --proxy --registry --replace-registry-host --save-prefix --sbom-format
        --sbom-type --scope --scopes --packages-and-scopes-permission --orgs-permission --password --token-description
        --script-shell --searchexclude --searchlimit --searchopts --searchstaleness --shell --tag --tag-version-prefix
        --umask --user-agent --userconfig --viewer --which --workspace --reg --enjoy-by -c -C -L -m -w
    """),
    flag_pattern=r"--no-[a-z-]+",
    valued_pattern=r"--(//|@).+",
    joins_letters=False,
)
NPX = replace(NPM, flags=NPM.flags - {"-p", "-n"}, valued=NPM.valued | {"-p"})
PNPM = OptionSyntax(
    flags=names("""
        -c --shell-mode -y --yes -s --silent --color --no-color --ignore-workspace --no-progress --stream
        --aggregate-output --use-stderr -r --recursive -w --workspace-root --fail-if-no-match --no-fail-if-no-match
        --include-workspace-root --no-include-workspace-root --sort --no-sort --reverse --parallel --offline
        --prefer-offline --ignore-scripts -h --help -v --version
    """),
    valued=names("""
        --package --allow-build --cpu --os --libc --env-file -C --dir --store-dir --state-dir --npmrc-auth-file
        --userconfig --workspace-packages --registry --https-proxy --http-proxy --no-proxy --reporter --loglevel -F
        --filter --filter-prod --test-pattern --changed-files-ignore-pattern --workspace-concurrency
    """),
    flag_pattern=r"--(config\.|//|@)[^=]+=.*",
)
YARN = OptionSyntax(flags=names("-q --quiet"), valued=names("-p --package"))
BUNX = OptionSyntax(
    flags=names("""
        -b --bun -y --yes --no-install --use-system-ca --use-openssl-ca --use-bundled-ca --trust --ignore-scripts
        --verbose --silent
    """),
    valued=names("-p --package --cwd --env-file --minimum-release-age --registry --ca --cafile"),
)
# No option means one thing to `uvx` and another to `uv run`.
UV = OptionSyntax(
    flags=names("""
        --isolated --no-env-file --lfs --no-index -U --upgrade --no-sources --reinstall --compile-bytecode
        --no-build-isolation --no-build --no-binary --require-build-hashes --no-require-build-hashes -n --no-cache
        --refresh --managed-python --no-managed-python --no-python-downloads -q --quiet -v --verbose --system-certs
        --offline --no-progress --no-config -h --help --all-extras --no-dev --only-dev --no-default-groups --all-groups
        -m --module --no-editable --exact --active --no-sync --locked --frozen -s --script --gui-script --all-packages
        --no-project --no-all-extras --dev --editable --inexact --no-exact --no-active --no-locked --no-frozen
        --no-upgrade --no-reinstall --force-reinstall --pre --build-isolation --compile --no-compile
        --no-compile-bytecode --build --binary --no-refresh --show-resolution --allow-python-downloads --no-color
        --native-tls --no-native-tls --no-system-certs --no-offline --preview --no-preview --no-installer-metadata
        --no-cache-dir --no-workspace
    """),
    valued=names("""
        --from -w --with --with-editable --with-requirements -c --constraints -b --build-constraints --overrides
        --env-file --python-platform --torch-backend --index --default-index -i --index-url --extra-index-url -f
        --find-links --index-strategy --keyring-provider -P --upgrade-package --upgrade-group --resolution --prerelease
        --prerelease-package --fork-strategy --exclude-newer --exclude-newer-package --no-sources-package
        --reinstall-package --link-mode -C --config-setting --config-settings-package --no-build-isolation-package
        --no-build-package --no-binary-package --cache-dir --refresh-package -p --python --color --allow-insecure-host
        --directory --project --config-file --extra --no-extra --group --no-group --only-group --no-editable-package
        --package --python-preference --python-fetch --preview-features --preview-feature --max-recursion-depth
        --constraint --build-constraint --override --config-settings --trusted-host --tls-ca-store
    """),
)
PIPX = OptionSyntax(
    flags=names("""
        -h --help -q --quiet -v --verbose --skip-maintenance --global --no-cache --refresh --no-path-check --path
        --pypackages --fetch-missing-python --system-site-packages -e --editable
    """),
    valued=names("--python-args --with --spec --python --fetch-python -i --index-url --pip-args --cooldown --backend"),
)

# Container engines: Docker, and what Podman adds. Its `--rootfs` is left out, as no image follows that.

ENGINE = OptionSyntax(
    flags=names("-D --debug --tls --tlsverify -r --remote --syslog --noout"),
    valued=names("""
        --config -c --context -H --host -l --log-level --tlscacert --tlscert --tlskey --connection --url --identity
        --ssh --cgroup-manager --conmon --events-backend --hooks-dir --namespace --network-cmd-path --network-config-dir
        --root --runroot --runtime --runtime-flag --storage-driver --storage-opt --tmpdir --volumepath
    """),
    mostly_valued=True,
)
ENGINE_RUN = OptionSyntax(
    flags=names("""
        -d --detach --disable-content-trust --help --init -i --interactive --no-healthcheck --oom-kill-disable
        --privileged -P --publish-all -q --quiet --read-only --rm --sig-proxy -t --tty --use-api-socket --env-host
        --http-proxy --no-hosts --passwd --read-only-tmpfs --replace --rmi --tls-verify --unsetenv-all
    """),
    valued=names("""
        --add-host --annotation -a --attach --blkio-weight --blkio-weight-device --cap-add --cap-drop --cgroup-parent
        --cgroupns --cidfile --cpu-count --cpu-percent --cpu-period --cpu-quota --cpu-rt-period --cpu-rt-runtime -c
        --cpu-shares --cpus --cpuset-cpus --cpuset-mems --detach-keys --device --device-cgroup-rule --device-read-bps
        --device-read-iops --device-write-bps --device-write-iops --dns --dns-option --dns-search --domainname
        --entrypoint -e --env --env-file --expose --gpus --group-add --health-cmd --health-interval --health-retries
        --health-start-interval --health-start-period --health-timeout -h --hostname --io-maxbandwidth --io-maxiops --ip
        --ip6 --ipc --isolation --kernel-memory -l --label --label-file --link --link-local-ip --log-driver --log-opt
        --mac-address -m --memory --memory-reservation --memory-swap --memory-swappiness --mount --name --network
        --network-alias --oom-score-adj --pid --pids-limit --platform -p --publish --pull --restart --runtime
        --security-opt --shm-size --stop-signal --stop-timeout --storage-opt --sysctl --tmpfs --ulimit -u --user
        --userns --uts -v --volume --volume-driver --volumes-from -w --workdir --net --net-alias --dns-opt --arch
        --authfile --cgroup-conf --cgroups --chrootdirs --conmon-pidfile --env-merge --gidmap --health-on-failure
        --hostuser --image-volume --init-path --os --passwd-entry --personality --pidfile --pod --pod-id-file
        --preserve-fds --requires --sdnotify --seccomp-policy --secret --subgidname --subuidname --systemd --timeout
        --tz --uidmap --umask --unsetenv --variant
    """),
    mostly_valued=True,
)

# Interpreters

PYTHON = OptionSyntax(
    flags=names("-b -B -d -E -h -i -I -O -P -q -R -s -S -u -v -V -x"),
    valued=names("-W -X --check-hash-based-pycs"),
    final=names("-c -m"),
    flag_pattern=r"-3[\d.-]*|-V:.+",  # these choose a version for `py` on Windows
)
NODE = OptionSyntax(
    flags=names("""
        --abort-on-uncaught-exception --build-snapshot -c --check --completion-bash --cpu-prof
        --disallow-code-generation-from-strings --enable-etw-stack-walking --enable-fips --enable-source-maps
        --expose-gc --force-context-aware --force-fips --force-node-api-uncaught-exceptions-policy --frozen-intrinsics
        --heap-prof -h --help --huge-max-old-generation-size --insecure-http-parser --inspect --inspect-brk
        --inspect-wait -i --interactive --interpreted-frames-native-stack --jitless
        --enable-network-family-autoselection --node-memory-debug --openssl-legacy-provider --openssl-shared-config
        --pending-deprecation --preserve-symlinks --preserve-symlinks-main -p --print --prof --prof-process
        --report-compact --report-exclude-network --report-on-fatalerror --report-on-signal --test --test-force-exit
        --test-only --throw-deprecation --track-heap-objects --use-bundled-ca --use-openssl-ca --v8-options -v --version
        --watch --watch-preserve-output --zero-fill-buffers --disable-wasm-trap-handler --report-uncaught-exception
        --use-system-ca --use-env-proxy --permission --expose_gc --optimize-for-size --network-family-autoselection
    """),
    valued=names("""
        --allow-fs-read --allow-fs-write --build-snapshot-config -C --conditions --cpu-prof-dir --cpu-prof-interval
        --cpu-prof-name --diagnostic-dir --disable-proto --disable-warning --dns-result-order --env-file
        --env-file-if-exists --experimental-default-type --loader --experimental-loader --experimental-policy
        --experimental-sea-config --heap-prof-dir --heap-prof-interval --heap-prof-name --heapsnapshot-near-heap-limit
        --heapsnapshot-signal --icu-data-dir --import --input-type --debug-port --inspect-port --inspect-publish-uid
        --max-http-header-size --network-family-autoselection-attempt-timeout --openssl-config --policy-integrity
        --redirect-warnings --report-directory --report-dir --report-filename --report-signal -r --require --secure-heap
        --secure-heap-min --snapshot-blob --test-concurrency --test-name-pattern --test-reporter
        --test-reporter-destination --test-shard --test-timeout --title --tls-cipher-list --tls-keylog
        --trace-event-categories --trace-event-file-pattern --trace-require-module --unhandled-rejections
        --use-largepages --v8-pool-size --watch-path --experimental-config-file --experimental-test-isolation
        --localstorage-file --watch-kill-signal
    """),
    final=names("-e --eval -pe"),
    # V8 has hundreds of options, and takes their values only after `=`.
    flag_pattern=r"--(no|experimental|trace|allow|harmony|tls-min|tls-max)([_-][\w.-]+)?|--(?!run=)[\w-]+=.*",
    joins_letters=False,
)
TYPESCRIPT = replace(  # tsx and ts-node
    NODE,
    flags=NODE.flags | names("--esm --swc --files -T --transpile-only --transpileOnly"),
    valued=NODE.valued | names("--tsconfig -P --project -O --compiler-options --compilerOptions"),
)
BUN = replace(
    NODE,
    flags=NODE.flags - {"-c"}
    | names("""
        --silent -b --bun --parallel --sequential --hot --runExternalCode --aot --aot-allow-code-from-disk --smol
        --cpu-prof-md --heap-prof-md --if-present --prefer-offline --prefer-latest --redis-preconnect --sql-preconnect
        --jsx-side-effects --ignore-dce-annotations --use-system-ca
    """),
    valued=NODE.valued
    | names("""
        --elide-lines --shell --watch-kill-signal --preload --install --port --fetch-preconnect --console-depth
        --user-agent --cron-title --cron-period --main-fields --extension-order --tsconfig-override -d --define --drop
        --feature -l --jsx-factory --jsx-fragment --jsx-import-source --jsx-runtime -c --config
    """),
    flag_pattern=r"(?!--(cwd|filter)=)(" + NODE.flag_pattern + ")",  # these two choose another folder
)
DENO = OptionSyntax(
    flags=names("-A -R -W -N -E -S -I -P -q --quiet -r --reload --cached-only --frozen --check --watch --env-file"),
    valued=names("-c --config --import-map --lock --cert --preload --location --seed -L --log-level --ext"),
    flag_pattern=r"--(allow|deny|no|unstable|inspect|node-modules)(-.+)?|--[\w-]+=.*",
)
MCP_RUN = replace(  # `mcp run` and `fastmcp run`
    UV,
    flags=names("--no-banner --skip-env --skip-source"),
    valued=UV.valued | names("-t --transport --host --port --path -l --log-level"),
)
RUBY = OptionSyntax(names("-w -W -v --yjit --jit"), names("-I -r -E"), names("-e"), flag_pattern=r"-W.+|--[\w-]+=.*")
PERL = OptionSyntax(names("-w -W -X -t -T"), names("-I"), names("-e -E"), flag_pattern=r"-[CMm].*")
PHP = OptionSyntax(names("-n -q -f"), names("-d -c"), names("-r"))
SHELL = OptionSyntax(
    flags=names("-a -c -e -f -i -l -m -u -v -x -E --login --noprofile --norc --posix"),
    valued=names("-o -O --rcfile --init-file"),
)
