<!-- Generated from the daemon's code; see docs/dbus.md. -->
<node>
  <interface name="org.bpfapp.Manager1">
    <!--
     Each application's name, state, whether it is enforced, and its object. Anyone may call this.
     -->
    <method name="List">
      <arg name="applications" type="a(ssbo)" direction="out"/>
    </method>
    <!--
     The object of one application. Anyone may call this.
     -->
    <method name="Get">
      <arg name="name" type="s" direction="in"/>
      <arg type="o" direction="out"/>
    </method>
    <!--
     The named applications, or all of them, as a JSON list in the form that bpfappctl status
     prints. Anyone may call this; without org.bpfapp.read, the causes of faults are left out.
     -->
    <method name="Describe">
      <arg name="names" type="as" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Reads the settings and all drop-ins, and returns all statuses as JSON once each has been
     applied, has failed or has started to pull its image. With force, a change may leave a hook empty for a moment. Fails, after
     doing the rest, if the settings or a file that belongs to no application are bad.
     Needs org.bpfapp.manage.
     -->
    <method name="Reload">
      <arg name="force" type="b" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Reads the files of one application, whether or not they are watched, and returns its status
     as JSON once they have been applied or have failed, or null if it has gone. With revert they
     declare an earlier version: a changed map does not prevent it, and nothing is pulled.
     Needs org.bpfapp.manage.
     -->
    <method name="Refresh">
      <arg name="name" type="s" direction="in"/>
      <arg name="revert" type="b" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Runs text as the drop-in of name, keeps it and a copy of its object, and returns the status
     as JSON. A refusal leaves nothing behind. Needs org.bpfapp.manage. The options are:
     source (s), the absolute path that errors name and that relative paths start from;
     object (h), a regular file or memfd to use in place of the file that bytecode names;
     runtime (b), to keep it only until the next boot; force (b), as for Reload;
     confirm_usec (t), to revert it unless Confirm is called within that time.
     -->
    <method name="Apply">
      <arg name="name" type="s" direction="in"/>
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Keeps a change that was applied with confirm_usec. Needs org.bpfapp.manage.
     -->
    <method name="Confirm">
      <arg name="name" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Goes back to the version before. Returns its status as JSON, or null if that takes back a first
     version that was not confirmed. Needs org.bpfapp.manage.
     -->
    <method name="Rollback">
      <arg name="name" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Undoes Apply or Rollback. Returns as JSON the status of what another directory still
     declares, or null. Needs org.bpfapp.manage.
     -->
    <method name="Remove">
      <arg name="name" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Switches an application on. Needs org.bpfapp.manage.
     -->
    <method name="Enable">
      <arg name="name" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Switches an application off, which unloads its maps too. Needs org.bpfapp.manage.
     -->
    <method name="Disable">
      <arg name="name" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Unloads every application and changes no file. Reload, or the daemon's next start, loads them
     again. Needs org.bpfapp.manage.
     -->
    <method name="UnloadAll">
    </method>
    <!--
     Returns the statuses as JSON once the named applications are attached to all the targets that
     exist now. Needs org.bpfapp.manage.
     -->
    <method name="Settle">
      <arg name="names" type="as" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Returns once the applications that select this interface of the daemon's network namespace
     are attached to it, or have failed to. Needs org.bpfapp.manage.
     -->
    <method name="SettleInterface">
      <arg name="ifindex" type="u" direction="in"/>
    </method>
    <!--
     The merged drop-in, with the source of each value in a comment. Needs org.bpfapp.read.
     -->
    <method name="Cat">
      <arg name="name" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Writes a map's entries to output and returns when all are written, so the caller must read
     meanwhile if it is a pipe. The form is one JSON array, or else KEY: VALUE lines. The globals
     are the maps .rodata, .data and .bss. Needs org.bpfapp.read.
     -->
    <method name="DumpMap">
      <arg name="name" type="s" direction="in"/>
      <arg name="map" type="s" direction="in"/>
      <arg name="json" type="b" direction="in"/>
      <arg name="output" type="h" direction="in"/>
    </method>
    <!--
     One entry's value as JSON; for a per-CPU map, a list. A key is written as in a drop-in or as
     JSON, and text needs no quotes. In a data section it is a variable's name. Needs org.bpfapp.read.
     -->
    <method name="GetMapEntry">
      <arg name="name" type="s" direction="in"/>
      <arg name="map" type="s" direction="in"/>
      <arg name="key" type="s" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     Adds or replaces one entry. Needs org.bpfapp.write-maps.
     -->
    <method name="SetMapEntry">
      <arg name="name" type="s" direction="in"/>
      <arg name="map" type="s" direction="in"/>
      <arg name="key" type="s" direction="in"/>
      <arg name="value" type="s" direction="in"/>
    </method>
    <!--
     Deletes one entry; in an array, it is zeroed. Needs org.bpfapp.write-maps.
     -->
    <method name="DeleteMapEntry">
      <arg name="name" type="s" direction="in"/>
      <arg name="map" type="s" direction="in"/>
      <arg name="key" type="s" direction="in"/>
    </method>
    <!--
     A socket with a line of JSON for each record of a ring or perf buffer, until it is closed.
     The options are record (s), the name of the records' type, and force (b), to read even if
     another process does. Needs org.bpfapp.read, and with force org.bpfapp.write-maps too.
     -->
    <method name="Events">
      <arg name="name" type="s" direction="in"/>
      <arg name="map" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg type="h" direction="out"/>
    </method>
    <!--
     What Apply would do with the same arguments, as JSON. It changes and loads nothing. Needs
     org.bpfapp.manage, since the daemon reads the files that the text names.
     -->
    <method name="Plan">
      <arg name="name" type="s" direction="in"/>
      <arg name="text" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg type="s" direction="out"/>
    </method>
    <!--
     The pulls that are under way: application, image, bytes received, bytes in all or 0, and
     microseconds since the last were received. Anyone may call this.
     -->
    <method name="Pulls">
      <arg name="pulls" type="a(ssttt)" direction="out"/>
    </method>
    <!--
     Has the kernel count every program's runs until the descriptor is closed. Needs org.bpfapp.read.
     -->
    <method name="EnableStatistics">
      <arg type="h" direction="out"/>
    </method>
    <!--
     Each program's or chain's runs and nanoseconds so far, as JSON. Needs org.bpfapp.read.
     -->
    <method name="Costs">
      <arg type="s" direction="out"/>
    </method>
    <!--
     What the kernel supports and other tools' programs on our hooks, as JSON. Needs org.bpfapp.read.
     -->
    <method name="Diagnose">
      <arg type="s" direction="out"/>
    </method>
    <!--
     An application has appeared, changed or gone.
     -->
    <signal name="Changed">
      <arg name="name" type="s"/>
    </signal>
  </interface>
  <interface name="org.bpfapp.Application1">
    <!--
     The Unix time at which a change is reverted unless confirmed, or 0.
     -->
    <property name="ConfirmBy" type="t" access="read"/>
    <property name="Description" type="s" access="read"/>
    <!--
     The same for the object that the files name.
     -->
    <property name="DesiredDigest" type="s" access="read"/>
    <!--
     sha256:HEX of the object that runs, or empty.
     -->
    <property name="Digest" type="s" access="read"/>
    <!--
     Some version runs with every link attached, optional ones aside.
     -->
    <property name="Enforced" type="b" access="read"/>
    <!--
     The drop-in and its overrides.
     -->
    <property name="Files" type="as" access="read"/>
    <!--
     Drop-ins of the same name in weaker directories.
     -->
    <property name="Hidden" type="as" access="read"/>
    <!--
     The image that runs, with its digest, or empty.
     -->
    <property name="Image" type="s" access="read"/>
    <!--
     Program, target, state and message of each link.
     -->
    <property name="Links" type="a(ssss)" access="read"/>
    <!--
     Name, type, id and pin of each map. The id changes when a map is recreated.
     -->
    <property name="Maps" type="a(ssus)" access="read"/>
    <!--
     Why it is not ready. The cause of a fault needs org.bpfapp.read, and is in no signal on the system bus.
     -->
    <property name="Message" type="s" access="read"/>
    <property name="Name" type="s" access="read"/>
    <!--
     Name, type and id of each program.
     -->
    <property name="Programs" type="a(ssu)" access="read"/>
    <!--
     ready, waiting, degraded, failed or disabled.
     -->
    <property name="State" type="s" access="read"/>
  </interface>
</node>
