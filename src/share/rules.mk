# Files for other programs, installed as they are. Debian's zsh looks elsewhere under /usr.
ZSH_FOLDER ?= share/zsh/site-functions

INSTALLED += src/share/errbar.bash:share/bash-completion/completions:644 \
	src/share/_errbar:$(ZSH_FOLDER):644 \
	src/share/errbar.service:lib/systemd/system:644
