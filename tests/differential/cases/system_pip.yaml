#> controller: mkdir wheels; for name in pip-25 wheel-0.37 wheel-0.45 typing_extensions-4.1.1 setuptools-75; do
#> controller:   cp "${PIP_FIND_LINKS#file://}/$name"*.whl wheels; done
#> setup: printf '#!/bin/sh -e\nfor v; do :; done\n[ $v = --help ] && exit\npython3 -m venv --without-pip $v\n$v/bin/python $(ls /tmp/wheels/pip-*)/pip install pip setuptools\n' > /usr/local/bin/make-venv
#> setup: chmod +x /usr/local/bin/make-venv; echo typing-extensions > /srv/requirements.txt
#> ignore: /home/jetson/.cache /home/jetson/.cache/jetfleet*
# The wheels are large enough for the relay, which leaves its empty folder there.
#> probe: /tmp/venv/bin/pip list --format=freeze --disable-pip-version-check --no-cache-dir
- hosts: all
  become: true
  gather_facts: false
  environment: {PIP_NO_INDEX: "1", PIP_FIND_LINKS: /tmp/wheels, PIP_NO_CACHE_DIR: "1"}
  tasks:
    - name: Wheels
      copy: src=wheels dest=/tmp/
    - name: A version, in a new venv
      pip: name=wheel version=0.37.1 virtualenv=/tmp/venv virtualenv_command=make-venv
      register: pinned
      #> compare: pinned: name version state virtualenv requirements
    - name: A range that is met
      pip: {name: "wheel>=0.30,<1", executable: /tmp/venv/bin/pip}
    - name: The newest
      pip: name=wheel state=latest virtualenv=/tmp/venv
    - name: The newest again
      pip: name=wheel state=latest virtualenv=/tmp/venv extra_args=--no-compile
    - name: A file
      pip: requirements=requirements.txt chdir=/srv virtualenv=/tmp/venv
    - name: Reinstalled
      pip: name=typing-extensions state=forcereinstall virtualenv=/tmp/venv
    - name: Removed
      pip: {name: [wheel, nope], state: absent, virtualenv: /tmp/venv}
    - name: Unknown
      pip: name=nope virtualenv=/tmp/venv
      ignore_errors: true
