package guard

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"tend/internal/linux"
)

// isMount reports whether an open file or folder is a mount point, which nobody can move. path must have no link in it.
func isMount(fd int, path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &stat)
	if err != nil || stat.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 { // Linux before 5.8 and gVisor do not report this attribute.
		return slices.Contains(linux.MountPoints(), path)
	}
	return stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// StatName returns the owner and mode of a name in a folder, without following a link, and whether it is a mount point. isMount
// is false where the kernel cannot tell. Of the other fields of stat, callers may rely only on whether Nlink is above 1.
func StatName(dir int, name string) (stat unix.Stat_t, isMount bool, err error) {
	var x unix.Statx_t
	err = unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &x)
	// Fstatat is the fallback, as Linux before 4.11, an old Docker and gVisor refuse this statx.
	if err == unix.ENOSYS || err == unix.EPERM || err == unix.EINVAL {
		err = unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		return stat, false, err
	}
	stat = unix.Stat_t{Uid: x.Uid, Gid: x.Gid, Mode: uint32(x.Mode), Nlink: 1}
	if x.Nlink > 1 { // x.Nlink cannot be copied, as the type of stat.Nlink differs between architectures.
		stat.Nlink = 2
	}
	return stat, x.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, err
}

// IsReadOnly reports whether an open file or folder is on a read-only mount.
func IsReadOnly(fd int) bool {
	var mount unix.Statfs_t
	if unix.Fstatfs(fd, &mount) != nil {
		return false
	}
	if mount.Flags == 0 { // gVisor reports no flags, where Linux always sets some, so there access(2) is asked instead.
		return unix.Access(pathOf(fd), unix.W_OK) == unix.EROFS
	}
	return mount.Flags&unix.ST_RDONLY != 0
}

// IsOnVolume reports whether what a walk has led to is on another mount than the root folder.
func (w *Walk) IsOnVolume() bool {
	holdsIt := func(point string) bool { return point != "/" && IsWithin(w.Target(), point) }
	return uint64(w.Stat.Dev) != w.rootDevice || slices.ContainsFunc(linux.MountPoints(), holdsIt)
}

// IsRemote reports whether a path is on a network or FUSE mount, which hangs if its server dies.
func IsRemote(path string) bool { return remoteType(path) != 0 }

// remoteType returns the magic number of the file system at a path if that is remote, and else 0. The root file
// system does not count: some runtimes serve it by FUSE or 9P, and if it dies the whole container is lost anyway.
// It returns 0 too if tend cannot execute itself, as there can then be no helper process for such a mount.
func remoteType(path string) uint32 {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return 0
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC:
		var file, root unix.Stat_t
		isOwnMount := unix.Stat(path, &file) == nil && unix.Stat("/", &root) == nil && file.Dev != root.Dev
		canHaveHelper := unix.Access(OwnFile, unix.X_OK) == nil
		if isOwnMount && canHaveHelper {
			return uint32(fs.Type)
		}
	}
	return 0
}

// pathAt returns a path for a name in an open folder. dir may be unix.AT_FDCWD.
func pathAt(dir int, name string) string {
	if dir == unix.AT_FDCWD {
		return name
	}
	return pathOf(dir) + "/" + name
}

// pathOf returns the path in /proc by which this process can reach an open descriptor.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// IsOnRootDevice reports whether the walk's folder is on the same device as the root folder.
func (w *Walk) IsOnRootDevice() bool { return uint64(w.Stat.Dev) == w.rootDevice }
